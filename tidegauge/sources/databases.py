"""Read a table or a query through SQLAlchemy, with the window bound as parameters."""

from datetime import timedelta

from tidegauge.config.settings import Settings
from tidegauge.config.source import Source
from tidegauge.sources.failures import explained
from tidegauge.sources.parts import Near, Part
from tidegauge.sources.table import Table, flattened, text_columns
from tidegauge.windows import Window


def open_database(source: Source, settings: Settings, window: Window | None) -> Table:
    """The rows near the window, without the ignored columns. Nothing is ever committed."""
    from tidegauge.sources.sql.connections import connected
    from tidegauge.sources.sql.rows import fetch
    from tidegauge.sources.sql.selection import Selection

    name = source.describe()
    with explained(name, source), connected(source) as connection:
        frame, mixed = fetch(connection, Selection(connection, source, settings, window).select())
    rows = flattened(frame.lazy())
    text = text_columns(rows.collect_schema())
    loose = text if connection.dialect.name == "sqlite" else text & mixed
    return Table(rows=rows, name=name, parsing=source, loose=loose)


def database_parts(
    source: Source, settings: Settings, near: Near, period: timedelta
) -> list[Part] | None:
    """About a part for each period, unless the rows are few or the database cannot sum them up."""
    from tidegauge.sources.sql.connections import connected
    from tidegauge.sources.sql.fingerprints import fingerprints

    with explained(source.describe(), source), connected(source) as connection:
        return fingerprints(connection, source, settings, near, period)
