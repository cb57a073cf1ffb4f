"""The versions of a registered model that a monitor has followed."""

from sqlalchemy import select

from tidegauge.monitor.store.records import Promotion
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import promotions
from tidegauge.tracking.registry import Version


def read_promotions(monitor_name: str) -> list[Promotion]:
    """Oldest first, beginning with the first version that the monitor saw."""
    query = select(*promotions.c["version", "data", "since"]).filter_by(monitor=monitor_name)
    with transaction(monitor_name) as connection:
        rows = connection.execute(query.order_by(promotions.c.id)).all()
    return [Promotion(Version(name, data), since) for name, data, since in rows]


def save_promotion(monitor_name: str, promotion: Promotion) -> None:
    """Add it. If its version is the latest already, only the place of its data can change."""
    version, since = promotion
    query = select(*promotions.c["id", "version"]).filter_by(monitor=monitor_name)
    with transaction(monitor_name, exclusive=True) as connection:
        latest = connection.execute(query.order_by(promotions.c.id.desc()).limit(1)).first()
        if latest and latest.version == version.name:
            connection.execute(promotions.update().filter_by(id=latest.id), {"data": version.data})
        else:
            row = {"version": version.name, "data": version.data, "since": since}
            connection.execute(promotions.insert().values(monitor=monitor_name, **row))
