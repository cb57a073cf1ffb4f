"""The steps up to the verdict. Only pulling and validating see the monitor and its secrets."""

from prefect import Task
from prefect.client.schemas.objects import State, TaskRun
from prefect.runtime import deployment

from tidegauge import api, sources, validation
from tidegauge.check_state import Prepared, Sample
from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.detectors import Autoencoder, Evidence
from tidegauge.errors import MissingSource, TransientError, UncheckableData
from tidegauge.results import Result
from tidegauge.tasks import step
from tidegauge.windows import Bounds, Periods

PULL_PAUSES = [1, 4, 15]


def _is_transient(task: Task, run: TaskRun, state: State) -> bool:
    """Only a scheduled run waits for a missing file: whoever typed its path wants to know now."""
    error = state.result(raise_on_failure=False)
    if isinstance(error, MissingSource):
        return bool(deployment.id)
    return isinstance(error, TransientError)


@step(retries=len(PULL_PAUSES), retry_delay_seconds=PULL_PAUSES, retry_condition_fn=_is_transient)
def pull(monitor: Monitor, bounds: Bounds, seed: int) -> tuple[Sample, Sample]:
    """Read the reference and the current window."""
    with monitor.secrets.hidden():
        return sources.pull(monitor, bounds, seed=seed)


@step()
def validate(
    reference: Sample, current: Sample, monitor: Monitor, unignored: Sample
) -> validation.Validated:
    """Hold the current window to the derived suite and the user's own."""
    with monitor.secrets.hidden():
        return validation.validate(reference, current, monitor, unignored=unignored)


@step()
def encode(
    reference: Sample, current: Sample, settings: Settings, seed: int, periods: Periods
) -> Prepared | UncheckableData:
    """Pool and encode the windows. Data that cannot be tested is an outcome, not a failure."""
    try:
        return api.prepare(reference, current, settings, seed=seed, periods=periods)
    except UncheckableData as error:
        return error


@step()
def pretrain(name: str, prepared: Prepared) -> Autoencoder | None:
    """Train the autoencoder of one detector, which those with equal settings share."""
    return api.pretrain(name, prepared)


@step(task_run_name="detect {name}")
def detect(name: str, prepared: Prepared, autoencoder: Autoencoder | None) -> Evidence:
    """Run one detector."""
    return api.detect(name, prepared, autoencoder)


@step()
def decide(prepared: Prepared, evidence: dict[str, Evidence]) -> Result:
    """Combine the evidence and name the causes."""
    return api.conclude(prepared, evidence)
