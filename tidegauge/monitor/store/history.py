"""The profile of each period of a monitor's table, and the stretches that its user has marked."""

from collections.abc import Mapping
from datetime import datetime

from sqlalchemy import select

from tidegauge.history import Mark, Profile
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import marks, profiles


def read_profiles(
    monitor_name: str, config: str, first: datetime, last: datetime
) -> dict[datetime, Profile | None]:
    """By their start, the periods that were profiled under that digest of the config.

    A period without rows has None.
    """
    query = select(profiles.c.start, profiles.c.profile).filter_by(
        monitor=monitor_name, config=config
    )
    with transaction(monitor_name) as connection:
        rows = connection.execute(query.where(profiles.c.start.between(first, last))).all()
    return {start: stored and Profile.from_bytes(stored) for start, stored in rows}


def save_profiles(monitor_name: str, config: str, new: Mapping[datetime, Profile | None]) -> None:
    """Add or replace the profiles of those periods."""
    own = {"monitor": monitor_name, "config": config}
    rows = [{"start": start, "profile": each and each.to_bytes()} for start, each in new.items()]
    with transaction(monitor_name, exclusive=True) as connection:
        connection.execute(profiles.delete().filter_by(**own).where(profiles.c.start.in_(new)))
        if rows:
            connection.execute(profiles.insert().values(**own), rows)


def read_marks(monitor_name: str) -> tuple[Mark, ...]:
    """In the order in which they were made."""
    query = select(*marks.c[Mark._fields]).filter_by(monitor=monitor_name).order_by(marks.c.id)
    with transaction(monitor_name) as connection:
        return tuple(Mark(*row) for row in connection.execute(query))


def add_mark(monitor_name: str, mark: Mark) -> None:
    with transaction(monitor_name, exclusive=True) as connection:
        connection.execute(marks.insert().values(monitor=monitor_name, **mark._asdict()))
