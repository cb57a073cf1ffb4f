"""A check reads only new and changed periods, and gives what a whole reading would."""

import shutil
import sqlite3
import time
import zlib
from contextlib import closing
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tests.sources.daily import Daily, assert_alike
from tests.sources.tables import START, assert_same_rows, events, monitor
from tidegauge.errors import InputError
from tidegauge.history import profiling
from tidegauge.reading import incremental, profiles, sampling
from tidegauge.reading.hash_sampling import row_hashes
from tidegauge.reading.opening import Reader
from tidegauge.sources.sql import fingerprints
from tidegauge.windows import DAY

pytestmark = pytest.mark.usefixtures("home")

ROWS = events(days=35, a_day=120)
AT = pl.col("at")


def write(folder, rows=ROWS, suffix="parquet", layout="%F"):
    folder.mkdir(exist_ok=True)
    for (name,), part in rows.group_by(AT.dt.strftime(layout).alias("name")):
        getattr(part, f"write_{suffix}")(folder / f"{name}.{suffix}")
    return folder


def day(number):
    return AT.is_between(START + number * DAY, START + (number + 1) * DAY, "left")


@pytest.mark.parametrize(("suffix", "layout"), [("parquet", "%F"), ("csv", "%F %p")])
def test_the_second_check_reads_one_day(suffix, layout, tmp_path, monkeypatch):
    lake = write(tmp_path / "lake", ROWS.filter(AT < START + 33 * DAY), suffix, layout)
    daily = Daily(lake, monkeypatch)
    assert_alike(daily.check(33), daily.check(33, whole=True))
    write(lake, ROWS.filter(day(33)), suffix, layout)
    found = daily.assert_reads(34, [33])
    assert (found.current.seen, len(found.current.frame)) == (120, 1000 // 28)
    assert found.timeline.profiles[-1].rows == 120
    source = ROWS.filter(day(33))[found.current.positions]
    assert source["units"].to_list() == found.current.frame["units"].to_list()


def test_late_corrected_and_deleted_rows_are_read_again(tmp_path, monkeypatch):
    daily = Daily(lake := write(tmp_path / "lake"), monkeypatch)
    daily.check(33)
    write(lake, ROWS.filter(day(10)).with_columns(pl.col("amount") * 100))
    ROWS.filter(day(20) | day(25)).with_columns(AT + timedelta(seconds=1)).write_parquet(
        lake / "late.parquet"
    )
    found = daily.assert_reads(34, [10, 20, 25, 33])
    assert found.timeline.profiles[20 - 34].rows == 240
    (lake / "late.parquet").unlink()
    found = daily.assert_reads(35, [20, 25, 34])  # Only to profile them: the samples were kept.
    assert found.timeline.profiles[20 - 35].rows == 120


def test_a_day_is_read_again_when_it_has_to_give_more_rows(tmp_path, monkeypatch):
    busy = pl.concat([events(days=35, a_day=3), events(35, 1200, seed=1).filter(day(10) | day(33))])
    daily = Daily(write(tmp_path / "lake", busy.vstack(ROWS.filter(day(2)))), monkeypatch)
    daily.check(34)
    (tmp_path / "lake" / "2024-04-03.parquet").unlink()
    write(tmp_path / "lake", events(days=35, a_day=3).filter(day(33)))
    assert len(daily.assert_reads(34, [10, 33]).reference.frame) > 900


def test_columns_that_come_and_go(tmp_path, monkeypatch):
    lake = write(tmp_path / "lake", ROWS.filter(AT < START + 33 * DAY))
    daily = Daily(lake, monkeypatch, columns={"ignore": ["paid"]})
    daily.check(33)
    write(lake, ROWS.filter(day(33)).drop("city").with_columns(tip=pl.col("units") % 5))
    found = daily.check(34)
    assert daily.days_read == {33}
    assert_same_rows(found.reference.frame, daily.check(34, whole=True).reference.frame)
    assert set(found.current.frame.columns) == {"at", "amount", "units", "tip"}
    assert set(found.reference.frame.columns) == {"at", "amount", "units", "city"}


def test_the_cache_shows_no_cell_and_its_loss_costs_only_time(tmp_path, home, monkeypatch):
    rows = ROWS.with_columns(email=pl.format("canary{}@example.com", pl.int_range(pl.len())))
    daily = Daily(write(tmp_path / "lake", rows), monkeypatch)
    assert daily.check(33).reference.frame["email"].str.contains("canary").all()
    kept = sorted((home / "cache" / "periods").iterdir(), key=lambda path: path.stat().st_size)
    assert len(zlib.compress(content := kept[-1].read_bytes())) > len(content) > 2000
    assert not any(b"canary" in path.read_bytes() for path in home.rglob("*") if path.is_file())
    for path in kept:
        path.write_bytes(path.read_bytes()[:-1])
    daily.assert_reads(34, range(3, 34))
    shutil.rmtree(home / "cache")
    (home / "cache").write_text("not a folder")
    daily.assert_reads(35, range(4, 35))


def test_samples_that_no_check_uses_expire(tmp_path, home, monkeypatch):
    daily = Daily(write(tmp_path / "lake"), monkeypatch)
    daily.check(33)
    later = time.time() + 6 * 86_400
    monkeypatch.setattr(time, "time", lambda: later)
    daily.check(34)
    assert len(list((home / "cache" / "periods").iterdir())) == 31


def test_a_reference_of_its_own(tmp_path, monkeypatch):
    events(seed=1).drop("at").write_parquet(tmp_path / "train.parquet")
    config = {"reference": {"path": str(tmp_path / "train.parquet")}, "windows": {}}
    daily = Daily(write(tmp_path / "lake"), monkeypatch, **config)
    daily.check(33)
    daily.assert_reads(34, [33])


@pytest.mark.parametrize("partitioned", [False, True])
def test_delta(partitioned, tmp_path, monkeypatch):
    deltalake = pytest.importorskip("deltalake")
    rows, table = ROWS.with_columns(date=AT.dt.date()), tmp_path / "table"
    options = {"partition_by": ["date"]} if partitioned else {}
    rows.filter(AT < START + 33 * DAY).write_delta(table, delta_write_options=options)
    daily = Daily(table, monkeypatch)
    daily.check(33)
    rows.filter(day(33)).write_delta(table, mode="append")
    daily.assert_reads(34, [33])
    deltalake.DeltaTable(table).update({"units": "0"}, predicate="date = '2024-03-11'")
    daily.assert_reads(34, [10, 33] if partitioned else [*range(3, 34)])


@pytest.mark.slow
def test_s3(s3, tmp_path, monkeypatch):
    from pyarrow.fs import copy_files

    store, storage = s3
    copy_files(write(tmp_path / "lake"), "lake/growing", destination_filesystem=store)
    daily = Daily({"path": "s3://lake/growing", "storage": storage}, monkeypatch)
    time.sleep(2)  # Nothing is remembered of an object that has just been written.
    daily.check(33)
    daily.assert_reads(34, [33])


@pytest.mark.parametrize("cells", [100, 300])
def test_a_large_period_is_profiled_by_column_to_the_same_result(cells, tmp_path, monkeypatch):
    rows = pl.concat([ROWS, ROWS.gather_every(7)]).with_columns(id=pl.col("units").cast(str) + "é")
    rows.write_parquet(path := tmp_path / "all.parquet")
    config = {"segments": ["city"], "windows": {"reference": "8d"}, "alpha": 0.2}
    expected = Daily(path, monkeypatch, **config).check(10)
    for module in (profiling, profiles):
        monkeypatch.setattr(module, "CELLS_AT_ONCE", cells)
    assert_alike(Daily(path, monkeypatch, **config).check(10), expected)
    assert len(expected.timeline.profiles[-1].segments) == 3


@settings(max_examples=50, derandomize=True, deadline=None)
@given(st.lists(st.none() | st.text()))
def test_text_is_hashed_as_the_stored_profiles_have_it(cells):
    expected = [np.nan if cell is None else zlib.crc32(cell.encode()) for cell in cells]
    np.testing.assert_array_equal(profiling.as_numbers(pl.Series(cells, dtype=str)), expected)


def test_the_reference_sets_the_budget_when_the_current_window_is_empty(tmp_path, monkeypatch):
    monkeypatch.setattr(sampling, "MOST_CELLS", 10_000)
    monkeypatch.setattr(sampling, "_FEWEST_WIDE_ROWS", 1)
    rows = ROWS.filter(~day(32)).with_columns(vector=pl.concat_list([pl.col("units") / 7] * 15))
    daily = Daily(lake := write(tmp_path / "lake", rows), monkeypatch)
    daily.config = monitor(lake)
    draws = []

    def at_most_twice(*given):
        draws.append(given)
        assert len(draws) <= 2, "the same periods are read without end"
        return row_hashes(*given)

    monkeypatch.setattr(incremental, "row_hashes", at_most_twice)
    assert len(daily.check(33).reference.frame) == 500 // 28 * 28


def test_json_text_is_sampled_and_watched_by_its_fields(tmp_path, monkeypatch):
    def with_request(size):
        return ROWS.with_columns(request=pl.struct("city", size=size).struct.json_encode())

    daily = Daily(lake := write(tmp_path / "lake", with_request(pl.col("units") % 50)), monkeypatch)
    assert_alike(daily.check(32), daily.check(32, whole=True))
    daily.check(33)
    write(lake, with_request(pl.col("units") % 5).filter(day(32)))
    daily.assert_reads(34, [32, 33])


def test_a_column_that_cannot_be_typed_is_explained(tmp_path, monkeypatch):
    words = (
        pl.when(pl.col("units") % 3 > 0).then(pl.col("units").cast(str)).otherwise(pl.lit("low"))
    )
    daily = Daily(write(tmp_path / "lake", ROWS.with_columns(words), "csv"), monkeypatch)
    with pytest.raises(InputError, match="'units' holds numbers and many words"):
        daily.check(33)


def test_delta_statistics_of_dates_that_do_not_sort_are_not_trusted(tmp_path, monkeypatch):
    pytest.importorskip("deltalake")
    table, as_text = tmp_path / "table", AT.dt.strftime("%d/%m/%Y")
    ROWS.with_columns(as_text).write_delta(table)
    daily = Daily({"path": str(table), "date_format": "%d/%m/%Y"}, monkeypatch)
    daily.check(33)
    ROWS.filter(day(29) | day(31)).with_columns(as_text).write_delta(table, mode="append")
    assert daily.check(34).reference.seen == 29 * 120


def test_a_correction_to_a_column_that_began_empty_is_noticed(tmp_path, monkeypatch):
    monkeypatch.setattr(fingerprints, "FEWEST_CELLS", 0)
    rows = ROWS.select(AT.dt.strftime("%F %T"), "units", tip=pl.when(day(20)).then("units"))
    with closing(sqlite3.connect(tmp_path / "shop.db", isolation_level=None)) as database:
        database.execute("create table sales (at, units, tip)")
        database.execute("begin").executemany("insert into sales values (?, ?, ?)", rows.rows())
        database.commit()
        daily = Daily({"url": f"sqlite:///{tmp_path}/shop.db", "table": "sales"}, monkeypatch)
        daily.check(33)
        database.execute("update sales set tip = -1 - tip")
    assert daily.check(34).reference.frame["tip"].max() < 0


def test_rows_that_arrive_in_an_empty_day_during_a_check_are_not_kept(tmp_path, monkeypatch):
    lake = write(tmp_path / "lake", ROWS.filter(~day(10)))
    daily, parts = Daily(lake, monkeypatch), Reader.parts

    def then_append(reader, window):
        found = parts(reader, window)
        ROWS.filter(day(9) | day(10)).write_parquet(lake / "2024-03-10.parquet")
        return found

    with monkeypatch.context() as patch:
        patch.setattr(Reader, "parts", then_append)
        daily.check(33)
    write(lake, ROWS.filter(day(9)))
    assert daily.check(34).reference.seen == 27 * 120


def test_dates_that_only_other_periods_settle_do_not_stop_a_first_check(tmp_path, monkeypatch):
    monkeypatch.setattr(incremental, "_HELD_CELLS", 6 * 120 * 12)
    lake = write(tmp_path / "lake", ROWS.with_columns(due=AT.dt.strftime("%d/%m/%Y")), "csv")
    current = Daily(lake, monkeypatch).check(33).current.frame
    assert set(current["due"].dt.month()) == {4}


def test_an_empty_current_window(tmp_path, monkeypatch):
    daily = Daily(write(tmp_path / "lake", ROWS.filter(~day(32))), monkeypatch)
    assert_alike(daily.check(33), daily.check(33, whole=True))
