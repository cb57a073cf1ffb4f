"""Registering monitors as Prefect deployments, to be run here or by a work pool."""

import math
from datetime import timedelta
from pathlib import Path, PurePosixPath
from uuid import UUID

from prefect import get_client
from prefect.client.orchestration import SyncPrefectClient
from prefect.client.schemas.actions import GlobalConcurrencyLimitUpdate
from prefect.client.schemas.objects import WorkPool
from prefect.client.schemas.responses import DeploymentResponse
from prefect.client.schemas.schedules import CronSchedule, IntervalSchedule
from prefect.deployments.runner import RunnerDeployment
from prefect.exceptions import ObjectNotFound
from prefect.types.entrypoint import EntrypointType

from tidegauge.config.monitor import Monitor
from tidegauge.config.schedule import interval_anchor, interval_of
from tidegauge.errors import InputError
from tidegauge.flows.check import check_window
from tidegauge.flows.servers import configured_url
from tidegauge.flows.watchdog import expect_worker, patience, watch
from tidegauge.monitor.listing import list_scheduled
from tidegauge.windows import DAY


def schedule_of(monitor: Monitor) -> CronSchedule | IntervalSchedule:
    """Cron in the monitor's time zone, or an interval that allows for the windows' delay."""
    monitor.require_source()
    text, windows = monitor.schedule, monitor.windows
    if text is None:
        raise InputError(f"{monitor.name} has no schedule; add one, such as schedule: '0 6 * * *'")
    if every := interval_of(text):
        if every != DAY:
            anchor = interval_anchor(monitor, every)
            return IntervalSchedule(interval=every, anchor_date=anchor, timezone=str(anchor.tzinfo))
        hour, minute = divmod(-(windows.delay // -timedelta(minutes=1)) % 1440, 60)
        text = f"{minute} {hour} * * *"  # Cron follows the clock when it changes.
    try:
        return CronSchedule(cron=text, timezone=windows.timezone)
    except ValueError:
        raise InputError(
            f"{monitor.name}: schedule {text!r} is not valid cron; write it like '0 6 * * *'"
        ) from None


def deploy_monitors(monitors: dict[Path, Monitor], *, pool: str, folder: str | None) -> WorkPool:
    """Register the monitors on a pool, whose workers find the configs in ``folder`` if given."""
    if not configured_url():
        raise InputError("no Prefect server is configured; set PREFECT_API_URL, or use serve")
    with get_client(sync_client=True) as client:
        try:
            found = client.read_work_pool(pool)
        except ObjectNotFound:
            raise InputError(
                f"Prefect has no work pool {pool!r}; create it with `prefect work-pool create`"
            ) from None
        for path, monitor in monitors.items():
            config = str(PurePosixPath(folder, path.name) if folder else path)
            deployment = client.read_deployment(register(monitor, config, pool))
            _let_slot_expire(client, deployment)
            if not (found.is_push_pool or found.is_managed_pool):
                expect_worker(deployment)
            list_scheduled(monitor, path, place=Path(config))
    return found


def register(monitor: Monitor, config: str, pool: str | None = None) -> UUID:
    """Create or update the monitor's deployment and automations."""
    deployment = RunnerDeployment.from_flow(
        check_window,
        name=monitor.name,
        description=f"Checks {monitor.name} for drift.",
        schedules=[schedule_of(monitor)],
        parameters={"config": config},
        # Or a worker would start all late runs at once. None deletes a limit, and a stuck slot.
        concurrency_limit=1 if pool else None,
        work_pool_name=pool,
        entrypoint_type=EntrypointType.MODULE_PATH,
    )
    deployment_id: UUID = deployment.apply()  # type: ignore[assignment]
    watch(monitor, deployment_id)
    return deployment_id


def _let_slot_expire(client: SyncPrefectClient, deployment: DeploymentResponse) -> None:
    """Make the concurrency slot expire, since a server that restarts may lose its lease.

    A run that starts beside a long check for this reason waits for the monitor's lock.
    """
    limit, decay = deployment.global_concurrency_limit, 1 / patience().total_seconds()
    if limit and not math.isclose(limit.slot_decay_per_second, decay):
        update = GlobalConcurrencyLimitUpdate(slot_decay_per_second=decay, active_slots=0)
        client.update_global_concurrency_limit(limit.name, update)
