"""Reading every monitor's status. This imports little, so that ``tidegauge status`` is quick."""

from pydantic import ValidationError
from sqlalchemy import text

from tidegauge.config.home import home_path
from tidegauge.monitor.database.connection import Database
from tidegauge.monitor.database.upgrade import upgraded_transaction
from tidegauge.status import MonitorStatus, most_urgent_first

_STATUSES = "SELECT monitor, status FROM tidegauge_monitors"
_UNSENT = "SELECT monitor, count(*) FROM tidegauge_outbox GROUP BY monitor"


def read_statuses() -> list[MonitorStatus]:
    """Return the statuses of all monitors that are not retired, the most urgent first."""
    return most_urgent_first([each for each in _read(_STATUSES) if not each.retired])


def read_status(monitor_name: str) -> MonitorStatus | None:
    """Return a monitor's status, or None if it has never been checked or scheduled."""
    return next(iter(_read(f"{_STATUSES} WHERE monitor = :name", name=monitor_name)), None)


def _read(query: str, name: str | None = None) -> list[MonitorStatus]:
    """Run a query for statuses. A damaged one shows as failed, and the others are still read."""
    database, problems = Database.configured(), {}
    if any(home_path().glob("monitors/*/")):
        from tidegauge.monitor.store.version1 import import_home

        problems = import_home(database)
    with upgraded_transaction(database, lock=None) as connection:
        rows = connection.execute(text(query), {"name": name}).all()
        unsent = dict[str, int](connection.execute(text(_UNSENT)).all())
    found = {monitor: _parse(monitor, stored, unsent.get(monitor, 0)) for monitor, stored in rows}
    found |= {each: _failed(each, why) for each, why in problems.items() if name in (each, None)}
    return list(found.values())


def _parse(name: str, stored: str, unsent: int) -> MonitorStatus:
    try:
        status = MonitorStatus.model_validate_json(stored)
    except ValidationError:
        return _failed(
            name,
            f"the store holds a damaged status of {name}; delete its row of tidegauge_monitors, "
            "and its next check writes a new one",
        )
    status.unsent_alerts = unsent
    return status


def _failed(name: str, cause: str) -> MonitorStatus:
    state = {"status": "check_failed", "tone": "check_failed", "verdict": "Damaged state"}
    return MonitorStatus.model_validate({"monitor": name, "alerting": True, "cause": cause} | state)
