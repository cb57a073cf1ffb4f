"""Files are left unopened only where that loses no row."""

import time
from datetime import timedelta

import polars as pl
import pytest

from tests.servers import recorded
from tests.sources.tables import START, assert_same_rows, events, monitor
from tidegauge.errors import InputError
from tidegauge.reading.opening import open_source
from tidegauge.sources import formats
from tidegauge.windows import DAY, Window

pytestmark = pytest.mark.usefixtures("home")

ROWS = events(days=30, a_day=6)
WINDOW = Window(((START + 20 * DAY, START + 22 * DAY),))
WANTED = ROWS.filter(WINDOW.holds(pl.col("at")))
NEAR = 1 + 7  # The first file, and the window with two days on each side.
INSIDE = 1 + 2
AT = pl.col("at")


def write(folder, rows=ROWS, layout="date=%F", by=AT, suffix="parquet", stored=AT):
    for (name,), part in rows.group_by(by.dt.strftime(layout).alias("folder")):
        (folder / name).mkdir(parents=True, exist_ok=True)
        part = part.drop("at") if stored is None else part.with_columns(stored)
        getattr(part, f"write_{suffix}")(folder / name / f"part.{suffix}")


@pytest.fixture
def check(tmp_path, monkeypatch):
    """Gives the rows that a monitor reads from ``lake``, and the number of files that it opens."""
    opened = set()
    for kind, reader in formats.READERS.items():
        monkeypatch.setitem(
            formats.READERS,
            kind,
            lambda *args, read=reader: opened.add(args[0].location) or read(*args),
        )

    def run(window=WINDOW, settings=None, **source):
        opened.clear()
        config = monitor({"path": str(tmp_path / "lake")} | source, **settings or {})
        return open_source(config.source, config, window).collect(), len(opened)

    return run


def assert_wanted(rows):
    assert_same_rows(rows.select("at", "units").cast({"units": int}), WANTED.select("at", "units"))


@pytest.mark.parametrize(
    ("suffix", "stored"),
    [
        ("parquet", AT),
        ("parquet", AT.dt.convert_time_zone("Pacific/Kiritimati")),
        ("parquet", AT.dt.epoch("ns")),
        ("csv", AT),
        ("csv", AT.dt.epoch("s")),
    ],
)
def test_a_file_is_opened_once_to_learn_its_days(suffix, stored, check, tmp_path):
    write(tmp_path / "lake", layout="export %j", suffix=suffix, stored=stored)
    (first, everything), (second, few) = check(), check()
    assert (everything, few) == (30, INSIDE)
    assert_wanted(first)
    assert_same_rows(first, second)


@pytest.mark.parametrize("days", [-15, 15])
def test_one_row_far_from_its_folders_date_is_found_even_in_a_rewritten_file(days, check, tmp_path):
    rows = ROWS.with_row_index()
    write(tmp_path / "lake", rows)
    check()
    moved = pl.when(pl.col("index") == 20 * 6).then(AT + timedelta(days)).otherwise(AT)
    write(tmp_path / "lake", rows.filter(moved.dt.date() != START.date()), by=moved)
    for _ in range(2):
        assert_wanted(check()[0])


@pytest.mark.parametrize(
    ("layout", "keys", "most"),
    [
        ("date=%F", "date", NEAR),
        ("dt=%Y%m%d", "dt", NEAR),
        ("year=%Y/month=%-m/day=%-d", ["year", "month", "day"], NEAR + 1),
        ("date=%F/hour=%H", ["date", "hour"], 6 * NEAR),
    ],
)
@pytest.mark.parametrize("zone", ["Pacific/Kiritimati", "Pacific/Pago_Pago"])
def test_declared_folders_on_any_clock_are_skipped_at_once(
    layout, keys, most, zone, check, tmp_path
):
    write(tmp_path / "lake", layout=layout, by=AT.dt.convert_time_zone(zone))
    rows, opened = check(time_partitions=keys)
    assert_wanted(rows)
    assert opened <= most


def test_folders_that_are_the_time_column_need_no_declaration(check, tmp_path):
    write(tmp_path / "lake", layout="at=%F", stored=None)
    rows, opened = check()
    assert (sorted(rows["units"]), opened) == (sorted(WANTED["units"]), NEAR)


def test_load_dates_that_were_declared_by_mistake(check, tmp_path, caplog):
    write(tmp_path / "lake", by=AT + 5 * DAY)
    assert_wanted(check(time_partitions="date")[0])
    assert "other days than its folder's" in caplog.text
    with pytest.raises(InputError, match="no dat= folders, did you mean 'date'"):
        check(time_partitions="dat")


def test_dates_of_doubtful_order_are_always_read(check, tmp_path):
    write(tmp_path / "lake", suffix="csv", stored=AT.dt.strftime("%d/%m/%Y %H:%M"))
    check()
    rows, opened = check()
    assert_wanted(rows)
    assert opened == 30


def test_pruning_keeps_the_columns_of_far_files_even_for_an_empty_window(check, tmp_path):
    write(tmp_path / "lake")
    write(tmp_path / "lake", ROWS[30:36].with_columns(retired=1))
    check()
    rows, opened = check(Window(((START + 90 * DAY, START + 91 * DAY),)))
    assert (rows.height, "retired" in rows.columns, opened) == (0, True, 2)


def test_a_damaged_or_unwritable_cache_costs_only_time(check, tmp_path, home):
    write(tmp_path / "lake")
    check()
    (index,) = home.rglob("*.json")
    for content in ('{"a": [1', "[]", '{"a": 1}'):
        index.write_text(content)
        assert check()[1] == 30
    index.unlink()
    index.mkdir()
    assert_wanted(check()[0])


def test_a_store_is_not_asked_for_far_objects_again(s3, check, tmp_path):
    from pyarrow.fs import copy_files

    store, storage = s3
    write(tmp_path / "lake")
    copy_files(tmp_path / "lake", "lake/daily", destination_filesystem=store)
    time.sleep(2)  # Nothing is remembered of an object that has just been written.
    with recorded(storage["endpoint_url"]) as (url, requests):
        source = {"path": "s3://lake/daily", "storage": storage | {"endpoint_url": url}}
        check(**source)
        requests.clear()
        assert_wanted(check(**source)[0])
    assert len({target for target, _ in requests if target.endswith(".parquet")}) == INSIDE
