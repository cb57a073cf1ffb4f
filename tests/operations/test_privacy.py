"""With default settings, the text of a rare cell is kept nowhere and sent to nobody."""

import json
import sqlite3
from collections.abc import Iterator
from contextlib import closing
from io import BytesIO
from pathlib import Path
from zipfile import ZipFile

import polars as pl
from prefect.logging.handlers import APILogHandler

from tests.operations.sites import command, day, sql, table, usually_on
from tests.servers import eventually
from tidegauge.config.ports import free_port
from tidegauge.monitor import store
from tidegauge.monitor.store.tables import metadata

MARKER, COMMON = "zqmarker", "Coimbra"
PLANS = {"type": "expect_column_values_to_be_in_set", "column": "plan", "value_set": ["a", "b"]}


def _marked_table() -> pl.DataFrame:
    """Every day has rare cells. The drift's second also has invalid ones."""
    rows, row = table(), pl.int_range(pl.len())

    def on_day(number: int, cell: str, otherwise: pl.Expr) -> pl.Expr:
        is_first = pl.col("ordered_at") == day(number - 1)
        return pl.when(is_first).then(pl.lit(cell)).otherwise(otherwise)

    def cycle(*levels: str) -> pl.Expr:
        return (row % len(levels)).replace_strict(dict(enumerate(levels)))

    emails = pl.format("{}.{}@example.org", pl.lit(MARKER), row.hash())
    payloads = [
        {"channel": ["web", "app"][k % 2], "token": f"{MARKER}-{k * 7919 % 10007}"}
        | ({f"{MARKER}_key_{k}": f"{MARKER} value"} if k % 100 == 1 else {})
        for k in range(len(rows))
    ]
    cities = on_day(-9, f"{MARKER} old town", cycle(COMMON, "Faro"))
    return rows.with_columns(
        email=emails,
        contact=pl.when(row % 10 == 0).then(emails).otherwise(cycle("none", "phone")),
        city=on_day(1, f"{MARKER} new town", cities),
        items=on_day(2, f"{MARKER}word", pl.col("items").cast(pl.String)),
        plan=on_day(2, f"{MARKER} plan", cycle("a", "b")),
        payload=pl.Series(map(json.dumps, payloads)),
    )


def _unpacked(name: str, content: bytes) -> Iterator[tuple[str, bytes]]:
    """The content, and all that is zipped inside it, such as a queued check or a network."""
    yield name, content
    if content.startswith(b"PK\x03\x04"):
        with ZipFile(BytesIO(content)) as archive:
            for member in archive.namelist():
                yield from _unpacked(f"{name}/{member}", archive.read(member))


def _cells(name: str, rows: list[tuple]) -> Iterator[tuple[str, bytes]]:
    yield name, str(rows).encode()
    for blob in (cell for row in rows for cell in row if isinstance(cell, bytes)):
        yield from _unpacked(name, blob)


def _files(folder: Path) -> Iterator[tuple[str, bytes]]:
    """SQLite's tables are read too, since it may split a long text among its pages."""
    for file in filter(Path.is_file, folder.rglob("*")):
        yield from _unpacked(str(file), str(file).encode())
        yield from _unpacked(str(file), file.read_bytes())
        if file.suffix == ".db":
            with closing(sqlite3.connect(file)) as database:
                names = database.execute("SELECT name FROM sqlite_master WHERE type = 'table'")
                for (name,) in names.fetchall():
                    rows = database.execute(f'SELECT * FROM "{name}"').fetchall()
                    yield from _cells(f"{file.name}/{name}", rows)


@usually_on("sqlite")
def test_a_marker_in_rare_cells_is_in_no_file_alert_or_log(
    site, prefect, home, capfd, caplog, tmp_path_factory
):
    caplog.set_level("DEBUG")
    _marked_table().write_csv(site.folder / "orders.csv")
    settings = {
        "source": {"path": "orders.csv"},
        "detectors": None,
        "validation": {"expectations": [PLANS]},
    }
    site.configure(tracking=None, **settings)
    assert command("run", site.config, "--as-of", day(1).date()) == 1
    # With MLflow down, the second check's report and models stay in the store.
    site.configure(tracking={"uri": f"http://127.0.0.1:{free_port()}"}, **settings)
    assert command("run", site.config, "--as-of", day(2).date(), "--json") == 2

    assert site.webhook.news == [("opened", "drift"), ("changed", "invalid_data")]
    problems = store.read_checks(site.name)[-1].result.problems
    assert [problem.split("`")[1] for problem in problems] == ["items", "plan"]
    APILogHandler().flush()
    about = {"filter": {"resource": {"id": [f"tidegauge.monitor.{site.name}"]}}}
    eventually(lambda: prefect._client.post("/events/filter", json=about).json()["total"] == 2)

    [prefect_home] = tmp_path_factory.getbasetemp().glob("prefect[0-9]*")
    places = [
        *_files(home),
        *_files(prefect_home),
        *(each for name in metadata.tables for each in _cells(name, sql(f"SELECT * FROM {name}"))),
        ("alerts", json.dumps(site.webhook.received).encode()),
        ("terminal", str(capfd.readouterr()).encode()),
        ("log", caplog.text.encode()),
    ]

    def holding(word: str) -> set[str]:
        return {name for name, content in places if word.lower().encode() in content.lower()}

    assert holding(MARKER) == set()
    # The search does reach the places that hold values, and those that hold sentences.
    assert "tidegauge_uploads/models/classifier/model.json" in holding(COMMON)
    assert {"model.json", "report.html"} <= {Path(name).name for name in holding(COMMON)}
    sentences = {"alerts", "terminal", "log", "tidegauge_checks", "mlflow.db/tags"}
    assert sentences | {"prefect.db/log", "prefect.db/events"} <= holding("distance_km")
