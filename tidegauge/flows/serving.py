"""``tidegauge serve``: keeping monitors registered and running, through restarts and outages."""

import logging
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.objects import State
from prefect.exceptions import ObjectNotFound
from prefect.settings import get_current_settings, temporary_settings
from prefect.states import Scheduled

from tidegauge.config.monitor import Monitor
from tidegauge.config.redaction import Secrets
from tidegauge.config.schedule import last_run
from tidegauge.errors import InputError, TransientError
from tidegauge.flows import warm
from tidegauge.flows.runner import Runner
from tidegauge.flows.scheduling import register
from tidegauge.monitor.catch_up import owes_checks
from tidegauge.monitor.listing import list_scheduled

_LOG = logging.getLogger("tidegauge")
_REVIEW_SECONDS = 120  # Twice the time that Prefect's scheduler takes between its passes.


def serve_monitors(
    monitors: dict[Path, Monitor], *, limit: int, revive: Callable[[], None]
) -> None:
    """Run the monitors on their schedules until interrupted. ``revive`` restarts our own server.

    The schedules stay active afterwards, so that the server notices the lack of a worker.
    """
    warm.warm_up()
    poll = get_current_settings().runner.poll_frequency
    # The loop tries again, so a request need not for long. Checks keep all of Prefect's retries.
    with temporary_settings({"client.max_retries": 1}), get_client(sync_client=True) as client:
        runner = Runner(client, limit)
        roster, prefect = _Roster(monitors, client, runner), _Outage("Prefect")
        try:
            while True:
                with prefect.endured(fatal=() if roster.is_complete else (InputError,)):
                    revive()
                    runner.settle()
                    roster.tend(after_outage=prefect.is_on)
                    runner.launch(roster.by_deployment)
                runner.wait(poll, until_one_ends=not prefect.is_on)
        finally:
            runner.stop()


@dataclass
class _Outage:
    """Logs when a service stops working, and when it works again."""

    service: str
    is_on: bool = False

    @contextmanager
    def endured(self, *, fatal: tuple[type[Exception], ...] = ()) -> Iterator[None]:
        try:
            yield
        except fatal:
            raise
        except Exception as error:
            if not self.is_on:
                reason = Secrets({}).hide(f"{type(error).__name__}: {error}".partition("\n")[0])
                _LOG.warning("%s cannot be used, and is tried again. %s", self.service, reason)
            self.is_on = True
        else:
            if self.is_on:
                _LOG.warning("%s works again.", self.service)
            self.is_on = False


class _Roster:
    """The monitors' deployments, and the catch-up runs after a start or an outage."""

    def __init__(
        self, monitors: dict[Path, Monitor], client: SyncPrefectClient, runner: Runner
    ) -> None:
        self._monitors, self._client, self._runner = monitors, client, runner
        self._ids: dict[Path, UUID] = {}
        self._unasked: list[Path] = []
        self._store = _Outage("The store")
        self._review_at, self._rounds = 0.0, 0

    @property
    def is_complete(self) -> bool:
        return len(self._ids) == len(self._monitors)

    @property
    def by_deployment(self) -> dict[UUID, Monitor]:
        return {self._ids[path]: monitor for path, monitor in self._monitors.items()}

    def tend(self, *, after_outage: bool) -> None:
        if after_outage or time.monotonic() >= self._review_at:
            if self._register_missing() or after_outage:
                self._runner.mark_lost(list(self._ids.values()))
                # Twice, since a run that falls due before the scheduler's next pass is never made.
                self._rounds = 2
            if self._rounds:
                self._unasked, self._rounds = list(self._monitors), self._rounds - 1
            self._review_at = time.monotonic() + _REVIEW_SECONDS
        while self._unasked:
            with self._store.endured():
                owes = _owes(self._monitors[self._unasked[0]], self._unasked[0])
            if self._store.is_on:
                return  # Scheduled runs go on meanwhile, and alert that they cannot reach it.
            path = self._unasked.pop(0)
            if owes and not self._runner.is_busy(self._ids[path]):
                self._run_now(self._monitors[path], self._ids[path])

    def _register_missing(self) -> bool:
        """At first all are missing, and again if the server loses its database."""
        missing = [path for path in self._monitors if not self._exists(path)]
        for path in missing:
            self._ids[path] = register(self._monitors[path], str(path))
        return bool(missing)

    def _exists(self, path: Path) -> bool:
        try:
            return path in self._ids and bool(self._client.read_deployment(self._ids[path]))
        except ObjectNotFound:
            return False

    def _run_now(self, monitor: Monitor, deployment_id: UUID) -> None:
        """Start a run with the time of the last scheduled one, so it checks no window early."""
        deployment = self._client.read_deployment(deployment_id)
        if not deployment.paused and any(each.active for each in deployment.schedules):
            state: State = Scheduled(scheduled_time=last_run(monitor, datetime.now(UTC)))
            self._client.create_flow_run_from_deployment(deployment_id, state=state)


def _owes(monitor: Monitor, config: Path) -> bool:
    """List the monitor on the status pages, and say whether it needs a run now."""
    try:
        list_scheduled(monitor, config)
        return owes_checks(monitor)
    except TransientError:
        raise
    except Exception:  # Its state is damaged. A run will alert on that.
        return True
