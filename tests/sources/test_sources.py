"""Every kind of source gives the same windows, and so the same p-value."""

import gzip
import sqlite3
from contextlib import closing
from datetime import timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.sources.tables import (
    AS_OF,
    PASSWORD,
    assert_same_rows,
    events,
    frames,
    monitor,
    pulled,
    windows,
)
from tidegauge import pipeline
from tidegauge.config.ports import free_port
from tidegauge.config.source import Parsing
from tidegauge.errors import InputError, TransientError
from tidegauge.reading import HeldSource, pull
from tidegauge.schema.event_time import without_far_rows
from tidegauge.sources.files import open_files

EVENTS = events()
SHUFFLED = EVENTS.sample(fraction=1, shuffle=True, seed=0).select(reversed(EVENTS.columns))
NAIVE = SHUFFLED.with_columns(pl.col("at").dt.replace_time_zone(None))
WEEKS = SHUFFLED.group_by(week=pl.col("at").dt.week())


def _file(name, write):
    def source(folder, request):
        write(folder / name)
        return {"path": name}

    return source


def _hive(folder, request):
    SHUFFLED.write_parquet(folder / "lake", partition_by="paid")
    (folder / "lake" / "_SUCCESS").write_text("done")
    return {"path": "lake"}


def _weekly_csv(folder, request):
    for (week,), rows in WEEKS:
        named = rows.rename(str.upper) if week % 2 == 0 else rows
        named.write_csv(folder / f"week {week:02}.csv", separator=",;"[week % 2])
    return {"path": "week *.csv"}


def _excel(folder, request):
    pytest.importorskip("xlsxwriter")
    NAIVE.write_excel(folder / "events.xlsx", position="B3")
    return {"path": "events.xlsx"}


def _delta(folder, request):
    pytest.importorskip("deltalake")
    EVENTS.with_columns(units=0).write_delta(folder / "table")
    SHUFFLED.write_delta(folder / "table", mode="overwrite")  # The old files are still there.
    return {"path": "table"}


def _sqlite(folder, request):
    with closing(sqlite3.connect(folder / "shop.db")) as connection, connection:
        connection.execute(f"create table events ({', '.join(NAIVE.columns)})")
        rows = NAIVE.with_columns(pl.col("at", "paid").cast(pl.String)).rows()
        connection.executemany("insert into events values (?, ?, ?, ?, ?)", rows)
    return {"url": "sqlite:///shop.db", "table": "events"}


def _function(folder, request):
    SHUFFLED.write_parquet(folder / "events.parquet")
    (folder / "fetch.py").write_text(
        "import pandas, pathlib\n"
        "def rows(start, end):\n"
        "    frame = pandas.read_parquet(pathlib.Path(__file__).with_name('events.parquet'))\n"
        "    return frame[(frame['at'] >= start) & (frame['at'] < end)]\n"
    )
    return {"function": "fetch:rows"}


def _on_s3(local):
    def source(folder, request):
        store, storage = request.getfixturevalue("s3")
        path = local(folder, request)["path"]
        for file in filter(Path.is_file, folder.rglob("*")):
            with store.open_output_stream(f"lake/{file.relative_to(folder.parent)}") as stream:
                stream.write(file.read_bytes())
        return {"path": f"s3://lake/{folder.name}/{path}", "storage": storage}

    return source


@pytest.fixture(scope="module")
def shop(postgres):
    import psycopg

    with psycopg.connect(postgres) as connection:
        connection.execute(
            "create table events"
            "(paid boolean, city text, units int, amount numeric, at timestamptz)"
        )
        with connection.cursor().copy("copy events from stdin") as copy:
            for row in SHUFFLED.rows():
                copy.write_row(row)
    return postgres


def _postgres(**rest):
    return lambda folder, request: {"url": request.getfixturevalue("shop"), **rest}


COLUMNS = "select paid, city, units, amount"
SOURCES = {
    "parquet": _file("events.parquet", SHUFFLED.write_parquet),
    "hive": _hive,
    "csv": _file("events.csv", SHUFFLED.write_csv),
    "tsv.gz": _file(
        "events.tsv.gz",
        lambda path: path.write_bytes(gzip.compress(NAIVE.write_csv(separator="\t").encode())),
    ),
    "csv glob": _weekly_csv,
    "jsonl": _file("events.jsonl", SHUFFLED.write_ndjson),
    "json": _file("events.json", SHUFFLED.write_json),
    "arrow": _file("events.feather", SHUFFLED.write_ipc),
    "arrow stream": _file("events.arrows", SHUFFLED.write_ipc_stream),
    "excel": _excel,
    "delta": _delta,
    "sqlite": _sqlite,
    "function": _function,
    "postgres table": _postgres(table="public.events"),
    "postgres query": _postgres(
        query=f"{COLUMNS}, at::text::timestamptz as at from events "
        "where at >= :start and at < :end and coalesce(city, '') not like '%x%'; "
    ),
    "postgres naive": _postgres(query=f"{COLUMNS}, at at time zone 'UTC' as at from events -- all"),
    "postgres epoch": _postgres(
        query=f"{COLUMNS}, extract(epoch from at)::bigint as at from events"
    ),
    "s3 file": _on_s3(_file("events.parquet", SHUFFLED.write_parquet)),
    "s3 hive": _on_s3(_hive),
    "s3 csv glob": _on_s3(_weekly_csv),
    "s3 delta": _on_s3(_delta),
}


def _statistics(samples):
    result = pipeline.check(samples).result
    return result.pvalue, result.detectors


@pytest.fixture(scope="module")
def expected(tmp_path_factory):
    """The statistics of the table as it was made, whole and sampled."""
    path = tmp_path_factory.mktemp("plain") / "events.parquet"
    EVENTS.write_parquet(path)
    return _statistics(pulled(path)), windows(path, max_rows=1000)


@pytest.mark.parametrize("kind", SOURCES)
def test_same_rows_and_pvalue_from_every_source(kind, tmp_path, request, expected):
    source = SOURCES[kind](tmp_path, request)
    samples = pulled(source, folder=tmp_path)
    reference, current = samples.reference, samples.current
    assert_same_rows(reference.frame, EVENTS[2 * 48 : 30 * 48])
    assert_same_rows(current.frame, EVENTS[32 * 48 : 33 * 48])
    assert _statistics(samples) == expected[0]
    for ours, theirs in zip(
        windows(source, folder=tmp_path, max_rows=1000), expected[1], strict=True
    ):
        assert len(ours.frame) < ours.seen
        assert_same_rows(ours.frame, theirs.frame)


@pytest.mark.parametrize("kind", ["csv", "hive", "sqlite"])
def test_a_held_source_gives_what_pull_gives(kind, tmp_path, request):
    source = SOURCES[kind](tmp_path, request)
    config = monitor(source, tmp_path, max_rows=1000, columns={"ignore": "units"})
    schedule = config.bounds(AS_OF - timedelta(days=2)), config.bounds(AS_OF)
    history = HeldSource(config, schedule)
    for bounds in schedule:
        held, live = history.pull(bounds, seed=3), pull(config, bounds, seed=3)
        assert held.schema.names("number", "text", "time") == live.schema.names(
            "number", "text", "time"
        )
        for ours, theirs in ((held.reference, live.reference), (held.current, live.current)):
            assert "units" not in ours.frame.columns
            assert_same_rows(ours.frame, theirs.frame)


def test_a_training_file_is_read_whole_and_needs_no_times(tmp_path):
    EVENTS.write_parquet(tmp_path / "events.parquet")
    EVENTS.drop("at").head(500).write_csv(tmp_path / "train.csv")
    reference, current = windows("events.parquet", folder=tmp_path, reference={"path": "train.csv"})
    assert_same_rows(reference.frame, EVENTS.drop("at").head(500))
    assert len(current.frame) == 48


def test_parquet_outside_the_windows_and_ignored_columns_are_not_read(tmp_path):
    import pyarrow.parquet as pq

    path = tmp_path / "events.parquet"
    EVENTS.with_columns(pl.col("at").dt.replace_time_zone(None)).write_parquet(
        path, row_group_size=48
    )
    content, metadata = bytearray(path.read_bytes()), pq.read_metadata(path)
    for group in range(metadata.num_row_groups):
        for chunk in map(metadata.row_group(group).column, range(EVENTS.width)):
            if group < 20 or chunk.path_in_schema == "city":
                start = chunk.dictionary_page_offset or chunk.data_page_offset
                content[start : start + 20] = b"\xff" * 20
    path.write_bytes(content)
    short = {"windows": {"reference": "5d"}, "unit": "row"}
    reference, _ = windows(path, **short, columns={"ignore": "city"})
    assert reference.frame.shape == (5 * 48, 4)
    with pytest.raises((InputError, TransientError)):
        windows(path, **short)


def test_a_folder_of_text_is_cut_file_by_file(tmp_path):
    _weekly_csv(tmp_path, None)
    window = monitor(tmp_path).bounds(AS_OF).current
    table = open_files(str(tmp_path), Parsing(), lambda file: without_far_rows(file, "at", window))
    assert table.collect().height == 5 * 48  # The last five days, the window among them.


def test_the_database_is_asked_for_the_window_alone(shop):
    trap = "units / (at >= '2024-03-03Z')::int as units, 1 / (units - units) as unwanted"
    source = {"url": shop, "query": f"select at, {trap} from events"}
    assert windows(source, columns={"ignore": "unwanted"})[0].frame.shape == (28 * 48, 2)
    with pytest.raises(InputError, match="division by zero"):
        windows(source, AS_OF - timedelta(days=1), columns={"ignore": "unwanted"})


def test_database_faults_are_sorted_and_keep_the_password(shop):
    closed = f"postgresql://monitor:{PASSWORD}@127.0.0.1:{free_port()}/postgres"
    for source, error, words in [
        ({"url": closed, "table": "events"}, TransientError, "refused"),
        ({"url": shop.replace("@", "x@"), "table": "events"}, InputError, "authentication"),
        ({"url": shop, "table": "events; drop table events"}, InputError, "does not exist"),
        ({"url": shop, "query": "select * from events for update"}, InputError, "read-only"),
        ({"url": PASSWORD, "table": "events"}, InputError, "write it like"),
    ]:
        with pytest.raises(error, match=words) as caught:
            windows(source)
        assert PASSWORD not in str(caught.value) + monitor(source).source.describe()


def test_a_wrong_key_for_the_store_is_not_retried_or_shown(s3):
    storage = s3[1] | {"secret_access_key": "wrong-horse"}
    with pytest.raises(InputError, match="s3://lake/events") as caught:
        windows({"path": "s3://lake/events", "storage": storage})
    assert "horse" not in str(caught.value)


def test_a_monitors_missing_or_half_written_file_is_worth_a_retry(tmp_path):
    path = tmp_path / "events.parquet"
    with pytest.raises(TransientError, match="no such file"):
        windows(path)
    with pytest.raises(InputError, match="no such file"):
        frames(path)
    EVENTS.write_parquet(path)
    path.write_bytes(path.read_bytes()[:-100])
    with pytest.raises(TransientError, match=r"events\.parquet"):
        windows(path)


def _with_a_word(rows):
    return rows.with_columns(rows["amount"].cast(pl.String).scatter(5, "oops"))


@pytest.mark.parametrize(
    ("change", "status", "words"),
    [
        (lambda rows: rows.drop("units"), "invalid_data", "`units` is missing"),
        (
            lambda rows: rows.with_columns(units=pl.lit("many")),
            "invalid_data",
            "`units` holds numbers",
        ),
        (_with_a_word, "invalid_data", "shaped like 'aaaa'"),
        (lambda rows: rows.cast({"units": pl.Int16}), "no_drift", ""),
        (lambda rows: rows.cast({"units": pl.String}), "no_drift", ""),
        (lambda rows: rows.clear(), "insufficient_data", "0 rows"),
    ],
)
@pytest.mark.parametrize("suffix", ["parquet", "csv"])
def test_todays_file_differs_from_the_others(change, status, words, suffix, tmp_path):
    for name, rows in (("past", EVENTS[: 32 * 48]), ("today", change(EVENTS[32 * 48 :]))):
        getattr(rows, f"write_{suffix}")(tmp_path / f"{name}.{suffix}")
    result = pipeline.check(pulled(tmp_path, detectors=["scan"])).result
    assert result.status == status
    assert words in result.summary


def test_files_of_other_widths_give_equal_values(tmp_path):
    table = EVENTS.with_columns(amount=0.1)
    table[: 32 * 48].write_parquet(tmp_path / "past.parquet")
    other = {"amount": pl.Float32, "city": pl.Categorical, "at": pl.Datetime("ns", "UTC")}
    table[32 * 48 :].cast(other).write_parquet(tmp_path / "today.parquet")
    reference, current = windows(tmp_path)
    assert reference.frame["amount"][0] == current.frame["amount"][0]
    assert set(reference.frame["city"]) == set(current.frame["city"])


def test_ignoring_a_column(tmp_path):
    table = EVENTS.rename({"units": "*", "paid": "^.*$"})
    table.write_csv(tmp_path / "events.csv")
    for data in (table, tmp_path / "events.csv"):
        assert set(frames(data, columns={"ignore": ["*", "CITY"]})[0].columns) == {
            "at",
            "amount",
            "^.*$",
        }
        assert_same_rows(
            frames(data, columns={"ignore": "city"}, segments="city")[0].rename(
                {"*": "a", "^.*$": "b"}
            ),
            table.rename({"*": "a", "^.*$": "b"}),
        )
        with pytest.raises(InputError, match="did you mean 'amount'"):
            frames(data, columns={"ignore": "amuont"})


def test_frames_and_arrays(tmp_path):
    import pandas as pd
    import torch

    array = np.arange(12.0).reshape(6, 2)
    np.save(tmp_path / "rows.npy", array)
    np.savez(tmp_path / "rows.npz", column_0=array[:, 0], column_1=array[:, 1])
    pd.DataFrame(array, [3, 9, 4, 1, 0, 7], ["column_0", "column_1"]).to_parquet(
        tmp_path / "rows.pq"
    )
    files = [tmp_path / f"rows.{suffix}" for suffix in ("npy", "npz", "pq")]
    for data in (array, array.tolist(), torch.tensor(array), *files):
        assert_same_rows(frames(data)[0], pl.DataFrame(array))
    for data in (EVENTS.lazy(), EVENTS.to_arrow(), EVENTS.to_pandas().set_index("at")):
        assert_same_rows(frames(data)[0], EVENTS)
    assert frames(pd.DataFrame({"x": [1.5, "n/a", 2]}))[0]["x"].to_list() == [1.5, None, 2]
    assert frames([{"user": {"age": 30}}])[0].columns == ["user.age"]


def test_limits(tmp_path):
    (tmp_path / "wide.csv").write_text((",".join(f"c{k}" for k in range(10_001)) + "\n") * 3)
    for data in (np.zeros((2, 10_001)), tmp_path / "wide.csv"):
        with pytest.raises(InputError, match="10,001 columns and the limit is 10,000"):
            frames(data)
    with pytest.raises(InputError, match="'note' has a cell of 11,000,000 bytes"):
        frames(pl.DataFrame({"note": ["x" * 11_000_000]}))
