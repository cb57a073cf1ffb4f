"""``tidegauge compare``."""

import inspect
import shlex
from typing import Annotated, Any

from cyclopts import Parameter, validators

from tidegauge.cli.model_flags import ModelColumns, ModelFlags
from tidegauge.cli.options import AsJson, ParsingFlags, Repeated, ReportFile, refuse_overwriting
from tidegauge.cli.summary import print_result, progress, say
from tidegauge.config.redaction import without_credentials
from tidegauge.results import Severity


def compare(
    reference: str,
    current: str,
    /,
    *,
    time: str | None = None,
    period: str = "1d",
    unit: str | None = None,
    ignore: Repeated = (),
    segment: Repeated = (),
    categorical: Repeated = (),
    numeric: Repeated = (),
    text: Repeated = (),
    image: Repeated = (),
    key: str | None = None,
    detector: Repeated = (),
    alpha: float = 0.05,
    fail_on: Severity | None = None,
    min_effect: Annotated[float, Parameter(validator=validators.Number(gte=0, lte=1))] = 0,
    seed: int = 0,
    device: str = "auto",
    json: AsJson = False,
    report: ReportFile = None,
    model: ModelFlags = None,
    parsing: ParsingFlags = None,
) -> int:
    """Compare two files. Exits 0 for no drift, 1 for drift or a worse model, 2 if unchecked.

    Parameters
    ----------
    reference
        A file, folder or glob.
    current
        The rows to check against it.
    time
        The event time column, whose whole periods are then permuted.
    period
        How long a period is.
    unit
        What is permuted: row, or a column such as user_id.
    ignore
        A column to leave out. Repeat it for more.
    segment
        A column to test within each value of.
    categorical
        A column whose numbers are codes.
    numeric
        A column to test as numbers, even if it looks like an id.
    text
        A column of free text.
    image
        A column of images or their paths.
    key
        The column that names the oddest rows, and on which --labels are joined.
    detector
        A detector to run, in place of ssl_c2st_m, ctt and scan.
    alpha
        The chance of a false alarm.
    fail_on
        Exit 1 only for drift, or a worse model, that is at least this severe.
    min_effect
        Exit 1 only for an effect, or a model's loss, of at least this, from 0 to 1.
    seed
        The same seed gives the same numbers.
    device
        auto, cpu or cuda.
    """
    command = _command(dict(locals()))
    refuse_overwriting(report, reference, current, model.labels if model else None)
    columns = {"categorical": categorical, "numeric": numeric, "text": text, "image": image}
    watched = (model or ModelColumns()).settings(key)
    with progress() as step:
        from tidegauge import api
        from tidegauge.config.detectors import DEFAULT_DETECTORS

        result = api.compare(
            reference,
            current,
            time=time,
            period=period,
            unit=unit,
            ignore=ignore,
            alpha=alpha,
            min_effect=min_effect,
            rng=seed,
            parsing=parsing,
            progress=step,
            device=device,
            segments=segment,
            detectors=detector or DEFAULT_DETECTORS,
            columns=columns | watched["columns"],
            performance=watched.get("performance"),
        )
        if report:
            step("Drawing the report")
            report.write_text(result.to_html(reproduce=command), encoding="utf-8")
    print_result(result, as_json=json)
    if (
        result.exit_code == 1
        and (fail_on or min_effect)
        and not result.reaches(fail_on, min_effect)
    ):
        bar = [f"--fail-on {fail_on}"] * bool(fail_on)
        bar += [f"--min-effect {min_effect:g}"] * bool(min_effect)
        found = "A worse model" if result.model and result.model.state == "worse" else "Drift"
        say(f"{found} was found, but is below {' '.join(bar)}, so this exits 0.", stderr=json)
        return 0
    return result.exit_code


def _command(given: dict[str, Any]) -> str:
    """The command with those arguments, less any that are defaults or only choose the output."""
    defaults = {name: each.default for name, each in inspect.signature(compare).parameters.items()}
    files = [without_credentials(given.pop(name)) for name in ("reference", "current")]
    groups = [given.pop("model"), given.pop("parsing")]
    for group in filter(None, groups):
        given |= vars(group)
    words = ["tidegauge", "compare", *(f"./{f}" if f.startswith("-") else f for f in files)]
    for name, value in given.items():
        if name not in ("json", "report") and value != defaults.get(name):
            flag = f"--{name.replace('_', '-')}"
            for each in value if isinstance(value, tuple) else [value]:
                text = without_credentials(str(each))
                words += [f"{flag}={text}"] if text.startswith("-") else [flag, text]
    return shlex.join(words)
