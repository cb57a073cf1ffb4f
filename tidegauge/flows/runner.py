"""Executing the due runs of some deployments, each in its own process.

Prefect's runner starts each process cold, waits for its next poll when a slot comes free, and
exits after three polls that fail. This one tracks a run until the server has its final state.
"""

import logging
import time
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from multiprocessing.connection import wait
from multiprocessing.process import BaseProcess
from uuid import UUID

from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.filters import FlowRunFilter
from prefect.client.schemas.objects import FlowRun, State
from prefect.client.schemas.responses import SetStateStatus
from prefect.exceptions import ObjectNotFound
from prefect.states import Cancelled, Crashed, Pending

from tidegauge.config.monitor import Monitor
from tidegauge.flows import warm
from tidegauge.flows.check import check_window
from tidegauge.flows.failures import on_crashed
from tidegauge.flows.watchdog import LOST

_LOG = logging.getLogger("tidegauge")
_GRACE = timedelta(minutes=5)  # After a timeout, for the server to cancel the run and to say so.


@dataclass
class _Job:
    run: FlowRun
    process: BaseProcess
    deadline: float

    def kill(self) -> None:
        """A check stores each step as it goes, so it needs no time to tidy up."""
        self.process.kill()
        self.process.join()


class Runner:
    """Runs at most ``limit`` checks at once, and one of each monitor."""

    def __init__(self, client: SyncPrefectClient, limit: int) -> None:
        self._client, self._limit = client, limit
        self._jobs: dict[UUID, _Job] = {}

    def is_busy(self, deployment_id: UUID) -> bool:
        return deployment_id in self._jobs

    def launch(self, monitors: Mapping[UUID, Monitor]) -> None:
        """Start the runs that are due, oldest first. ``monitors`` is keyed by deployment."""
        poll, now = self._client.get_scheduled_flow_runs_for_deployments, datetime.now(UTC)
        idle = [each for each in monitors if each not in self._jobs]
        if self._jobs:  # The server takes a deployment that is not polled for one with no worker.
            poll(list(self._jobs), now, limit=1)
        for run in poll(idle, now) if idle else []:
            assert run.deployment_id
            if len(self._jobs) < self._limit and not self.is_busy(run.deployment_id):
                with suppress(ObjectNotFound):
                    self._start(run.id, run.deployment_id, monitors[run.deployment_id])

    def settle(self) -> None:
        """Stop the checks that were cancelled, and report those whose process has ended."""
        for deployment_id, job in list(self._jobs.items()):
            if is_late := time.monotonic() > job.deadline:
                job.kill()
            code = job.process.exitcode  # Read first, so that the state is the process's last.
            try:
                state = self._client.read_flow_run(job.run.id).state
            except ObjectNotFound:
                state = None
            if state is None or state.is_cancelling() or state.is_cancelled():
                self._cancel(job, state.message if state else None)
            elif code is None:
                continue
            elif not state.is_final():
                self._crash(job.run, "It passed its timeout." if is_late else f"Exit code {code}.")
            warm.clean_up(self._jobs.pop(deployment_id).process)

    def mark_lost(self, deployment_ids: list[UUID]) -> None:
        """End the runs that were begun and have no process here, as after a reboot."""
        begun = FlowRunFilter.model_validate(
            {
                "deployment_id": {"any_": deployment_ids},
                "state": {"type": {"any_": ["PENDING", "RUNNING", "CANCELLING"]}},
            }
        )
        alive = {job.run.id for job in self._jobs.values()}
        for run in self._client.read_flow_runs(flow_run_filter=begun):
            if run.id not in alive:
                self._end(run, Crashed(name=LOST, message="Its process is gone."))

    def wait(self, seconds: float, *, until_one_ends: bool) -> None:
        if until_one_ends and self._jobs:
            wait([job.process.sentinel for job in self._jobs.values()], seconds)
        else:
            time.sleep(seconds)

    def stop(self) -> None:
        """Cancel the checks under way. Their windows are checked after the next start."""
        for job in self._jobs.values():
            job.kill()
        with suppress(Exception):  # If this fails, the next start marks those runs as lost.
            for job in self._jobs.values():
                self._cancel(job, "tidegauge serve was stopped.")

    def _start(self, run_id: UUID, deployment_id: UUID, monitor: Monitor) -> None:
        if self._client.set_flow_run_state(run_id, Pending()).status != SetStateStatus.ACCEPT:
            return
        run = self._client.read_flow_run(run_id)
        deadline = time.monotonic() + (monitor.timeout + _GRACE).total_seconds()
        try:
            self._jobs[deployment_id] = _Job(run, warm.start(run), deadline)
        except OSError as error:
            self._crash(run, f"It could not be started: {error}.")

    def _cancel(self, job: _Job, message: str | None) -> None:
        job.kill()
        self._end(job.run, Cancelled(message=message))

    def _crash(self, run: FlowRun, message: str) -> None:
        state: State = Crashed(message=message)
        self._end(run, state)
        try:
            on_crashed(check_window, run, state)
        except Exception as error:  # The server's watchdog alerts on a crash that is not reported.
            _LOG.error("The crash of %s was not reported (%s).", run.name, type(error).__name__)

    def _end(self, run: FlowRun, state: State) -> None:
        with suppress(ObjectNotFound):
            self._client.set_flow_run_state(run.id, state, force=True)
