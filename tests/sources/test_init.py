"""``tidegauge init`` writes a config that runs as it is."""

import re
import shlex
from datetime import datetime, timedelta
from pathlib import Path

import numpy as np
import polars as pl
import pytest

from tests.performance import customers
from tests.sources.tables import START, events
from tidegauge import pipeline
from tidegauge.cli import app
from tidegauge.config.detectors import Detectors
from tidegauge.config.load import load_monitor
from tidegauge.errors import InputError
from tidegauge.reading import Past, pull


@pytest.fixture
def init(tmp_path, monkeypatch, capsys):
    """Runs the command, and gives the monitor and the result of the check that it suggests."""
    monkeypatch.chdir(tmp_path)

    def run(*arguments):
        assert app(["init", *arguments], result_action="return_value") == 0
        printed = capsys.readouterr()
        *_, file, _, as_of = shlex.split(printed.err.partition("Try it: ")[2])
        assert (tmp_path / file).read_text("utf-8") == printed.out
        monitor = load_monitor(file)
        bounds = monitor.bounds(datetime.fromisoformat(as_of))
        quick = monitor.model_copy(update={"detectors": Detectors.model_validate(["scan"])})
        past = Past() if monitor.performance else None
        return monitor, pipeline.check(pull(quick, bounds, seed=0, past=past)).result

    return run


def test_it_finds_the_time_the_keys_and_the_codes(init):
    table = events(days=40, a_day=120).head(-100)
    rng = np.random.default_rng(0)
    table.select(
        (pl.col("at") - pl.duration(days=pl.Series(rng.integers(9000, size=len(table))))).alias(
            "born"
        ),
        pl.all(),
        pl.int_range(pl.len()).alias("no: ${ID}\n#"),
        month=pl.col("at").dt.month(),
        store_code=rng.integers(30, size=len(table)),
    ).write_parquet("my orders (1).parquet")
    monitor, result = init("my orders (1).parquet")
    assert (monitor.name, monitor.time_column) == ("my-orders-1", "at")
    assert not monitor.columns.ignore
    config = Path("my-orders-1.yaml").read_text("utf-8")
    assert "# Checked by rules: month is the month of `at`" in config
    assert "# Tested as numbers: amount, store_code, units" in config
    assert monitor.columns.categorical == ("store_code",)
    assert result.status == "no_drift"
    assert (result.reference.units, result.current.rows_seen) == (36, 120)  # Not the part-day.


@pytest.mark.parametrize(
    ("days", "a_day", "period", "current"),
    [(60, 24, 24, 7 * 24), (200, 1, 24, 28 * 24), (12, 96, 24, 3 * 24), (9, 96, 24, 2 * 24)],
)
def test_windows_suit_the_span_and_the_rate(days, a_day, period, current, init):
    events(days, a_day).write_csv("events.csv")
    monitor, result = init("events.csv")
    hours = [
        length // timedelta(hours=1) for length in (monitor.windows.period, monitor.windows.current)
    ]
    assert hours == [period, current]
    assert result.pvalue is not None


def test_how_the_file_is_read_goes_into_the_config(init):
    at = pl.col("at").dt
    table = events(60, 24).with_columns(at.strftime("%d/%m/%Y"), clock=at.strftime("%H.%M.%S"))
    table.write_csv("events.csv", separator=";", decimal_comma=True, null_value="absent")
    monitor, result = init("events.csv", "--null-values", "absent", "-o", "air.yaml")
    assert (monitor.source.time_of_day, monitor.source.null_values) == ("clock", ("absent",))
    assert result.current.end == START + timedelta(days=60)
    assert monitor.source.path == "events.csv"
    with pytest.raises(InputError, match=r"air\.yaml exists"):
        init("events.csv", "--null-values", "absent", "-o", "air.yaml")


def test_a_named_model_is_watched_with_the_delay_that_its_labels_show(init):
    table = customers.days(16, size=100)
    table.drop("y").write_parquet("rows.parquet")
    table.filter(pl.col("t") < customers.day(13)).select("id", "y").write_csv("labels.csv")
    Path("configs").mkdir()
    flags = "rows.parquet --target y --key id --labels labels.csv -o configs/a.yaml --score"
    with pytest.raises(InputError, match=r"`age` is outside \[0, 1\]"):
        init(*flags.split(), "age")
    monitor, result = init(*flags.split(), "score")
    assert monitor.performance.label_delay == timedelta(days=3)
    assert result.model.state == "healthy"


@pytest.mark.parametrize(
    ("columns", "suggested"),
    [
        ({"predictedAge": pl.col("age") + pl.col("noise") / 3}, ["predictedAge", "age"]),
        ({"p_0": 1 - pl.col("score"), "p_1": "score", "label": "y"}, ["p_0", "p_1", "label"]),
        ({"score": "score", "label": pl.col("y").shuffle(0)}, None),
        ({"chance": "score", "label": "y"}, None),
    ],
)
def test_a_model_is_suggested_if_names_and_values_agree_but_is_left_off(init, columns, suggested):
    customers.days(12, size=60).select("t", "age", **columns).write_parquet("rows.parquet")
    monitor, _ = init("rows.parquet")
    assert (monitor.performance, monitor.columns.target) == (None, ())
    config = Path("rows.yaml").read_text("utf-8")
    assert ("performance" in config) == bool(suggested)
    if suggested:
        uncommented = r"(?m)^( *)# (prediction|target|performance|  +\S+:(?!.*URL))"
        Path("on.yaml").write_text(re.sub(uncommented, r"\1\2", config), "utf-8")
        monitor = load_monitor("on.yaml")
        assert [*monitor.outputs, *monitor.columns.target] == suggested


def test_a_registered_model_becomes_the_reference(tmp_path):
    events(12, 24).write_parquet(rows := tmp_path / "rows.parquet")
    flags = ["--model", "models:/churn@champion", "-o", str(tmp_path / "a.yaml")]
    app(["init", str(rows), *flags], result_action="return_value")
    assert load_monitor(tmp_path / "a.yaml").reference.model == "models:/churn@champion"


def test_data_that_no_monitor_fits_is_refused(init):
    events().drop("at").write_csv("timeless.csv")
    with pytest.raises(InputError, match=r"no column of dates .* `tidegauge compare`"):
        init("timeless.csv")
    events(3, 5).write_csv("short.csv")
    with pytest.raises(InputError, match=r"15 rows .* too few"):
        init("short.csv")
    events(8, 240).write_csv("week.csv")  # Its hours are no stand-in for days.
    with pytest.raises(InputError, match="needs 9 whole days"):
        init("week.csv")
