"""The versions of a registered model that a monitor has followed."""

from sqlalchemy import select

from tidegauge.monitor.store.records import Promotion
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import promotions
from tidegauge.tracking.registry import Version


def read_promotions(monitor_name: str) -> list[Promotion]:
    """Return the versions that the monitor has followed, oldest first."""
    query = select(*promotions.c["version", "data", "since"]).filter_by(monitor=monitor_name)
    with transaction(monitor_name) as connection:
        rows = connection.execute(query.order_by(promotions.c.id)).all()
    return [Promotion(Version(name, data), since) for name, data, since in rows]


def save_promotion(monitor_name: str, promotion: Promotion) -> None:
    """Add a promotion. If its version is already the latest, update only the data's location."""
    version, since = promotion
    query = select(*promotions.c["id", "version"]).filter_by(monitor=monitor_name)
    with transaction(monitor_name, exclusive=True) as connection:
        latest = connection.execute(query.order_by(promotions.c.id.desc()).limit(1)).first()
        if latest and latest.version == version.name:
            connection.execute(promotions.update().filter_by(id=latest.id), {"data": version.data})
        else:
            row = {"version": version.name, "data": version.data, "since": since}
            connection.execute(promotions.insert().values(monitor=monitor_name, **row))
