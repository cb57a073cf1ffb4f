"""One day's gross fault is told that day, as what it is."""

from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.history.monitors import DAY, ROW, alerts, changed, replay, shop
from tests.tables import START, quick, split
from tidegauge.report.check import describe

SHOP, TODAY = shop(), DAY == 60
PRICE, COUNTRY = pl.col("price"), pl.col("country")


def today(table, **settings):
    return replay(table, 60, 60, **settings)[60]


def with_today(rows):
    return pl.concat([SHOP.filter(DAY < 60), rows])


TABLE_FAULTS = {
    "a tenth of the rows": (SHOP.filter(~TODAY | (ROW % 10 == 0)), "missing_rows"),
    "only rows before 03:00": (SHOP.filter(~TODAY | (pl.col("at").dt.hour() < 3)), "missing_rows"),
    "no rows after 14:00": (SHOP.filter(~TODAY | (pl.col("at").dt.hour() < 14)), "missing_rows"),
    "80% of the times null": (changed(SHOP, TODAY & (ROW % 5 > 0), at=None), "missing_rows"),
    "seven rows": (with_today(SHOP.filter(TODAY)[::45]), "missing_rows"),
    "no rows": (SHOP.filter(~TODAY), "missing_rows"),
    "five times the rows": (with_today(shop(61, 1500, 7).filter(TODAY)), "extra_rows"),
    "loaded twice": (pl.concat([SHOP, SHOP.filter(TODAY)]), "repeated_rows"),
    "yesterday's rows": (
        with_today(SHOP.filter(DAY == 59).with_columns(pl.col("at") + timedelta(1))),
        "stale",
    ),
}
COLUMN_FAULTS = {
    "cents": ("price", PRICE * 100, "unit"),
    "pounds for kilograms": ("price", PRICE * 2.2, "unit"),
    "two absurd values": (
        "price",
        PRICE * pl.when(ROW % 150 == 0).then(1e6).otherwise(1),
        "outliers",
    ),
    "two infinite values": (
        "price",
        pl.when(ROW % 150 == 0).then(np.inf).otherwise(PRICE),
        "outliers",
    ),
    "sentinels": ("age", pl.when(ROW % 3 == 0).then(-999).otherwise("age"), "sentinel"),
    "a column that always has some nulls is all null": ("customer", pl.lit(None), "nulls"),
    "new nulls": ("country", pl.when(ROW % 3 > 0).then(COUNTRY), "nulls"),
    "a third in cents": ("price", PRICE * pl.when(ROW % 3 == 0).then(100).otherwise(1), "outliers"),
    "negated": ("price", -PRICE, "unit"),
    "a word for missing": (
        "country",
        pl.when(ROW % 3 > 0).then(COUNTRY).otherwise(pl.lit("UNKNOWN")),
        "sentinel",
    ),
    "stuck": ("amount", pl.lit(51.5), "stuck"),
    "renamed": ("country", COUNTRY.replace("UK", "GB"), "renamed"),
    "merged": ("country", COUNTRY.replace("FR", "DE"), "renamed"),
    "rounded": ("price", PRICE.round(), "rounding"),
}


def test_the_untouched_day_is_quiet():
    check = today(SHOP)
    assert (check.status, check.alert) == ("no_drift", None)


@pytest.mark.parametrize("fault", TABLE_FAULTS)
def test_a_fault_in_the_table_as_a_whole_is_told(fault):
    table, kind = TABLE_FAULTS[fault]
    check = today(table)
    assert (check.alert, check.findings[0].kind) == ("opened", kind)
    assert check.findings[0].sentence in check.summary
    assert check.findings[0].broken_pipeline == (kind != "extra_rows")


@pytest.mark.parametrize("fault", COLUMN_FAULTS)
def test_a_fault_in_a_column_is_named_as_a_broken_pipeline(fault):
    name, values, kind = COLUMN_FAULTS[fault]
    check = today(changed(SHOP, TODAY, **{name: values}))
    first = check.findings[0]
    assert (check.alert, first.columns, first.kind) == ("opened", (name,), kind)
    assert first.broken_pipeline
    assert check.severity in ("moderate", "major")
    assert first.since == START + timedelta(60)


def test_a_shuffled_column_is_named_with_the_correlation_that_it_lost():
    table = with_today(SHOP.filter(TODAY).with_columns(pl.col("tax").shuffle(1)))
    first = today(table).findings[0]
    assert set(first.columns) == {"price", "tax"}
    assert "no longer follows" in first.sentence
    assert "correlation 0.99 to" in first.sentence


@pytest.mark.parametrize(
    "table", [SHOP.filter(~TODAY | (ROW % 5 == 0)), changed(SHOP, TODAY, price=PRICE * 100)]
)
def test_the_report_draws_a_finding_against_its_expected_range(table):
    result = quick(*split(table.filter(DAY <= 60), 60))
    [(_, charts), *_] = describe(result._state)["cards"]
    assert charts[-1].caption.endswith("and its expected range")
    assert [bool(mark.path) for mark in charts[-1].marks] == [True] * 3
    assert "broken pipeline" in result.to_html()


def test_evidence_grows_with_the_size_of_a_fault():
    pvalues = [today(changed(SHOP, TODAY, age=pl.col("age") + k)).pvalue for k in (0, 15, 30, 60)]
    assert pvalues == sorted(set(pvalues), reverse=True)
    assert pvalues[-1] < 1e-4


def test_a_past_fault_hides_neither_another_column_nor_itself():
    table = changed(SHOP, DAY.is_in([40, 50, 56]), price=PRICE * 100)
    assert today(changed(table, TODAY, age=pl.col("age") + 20)).findings[0].columns == ("age",)
    assert today(changed(table, TODAY, price=PRICE * 100)).findings[0].kind == "unit"


def test_a_short_history_says_so_and_still_finds_a_gross_fault():
    table = SHOP.filter(DAY >= 46)
    assert "history of 14 periods" in today(table).summary
    assert today(changed(table, TODAY, price=PRICE * 100)).findings[0].columns == ("price",)


def test_compare_gives_the_verdict_of_the_history_when_there_are_times():
    before, after = split(changed(SHOP, TODAY, price=PRICE * 100).filter(DAY <= 60), 60)
    result = quick(before, after)
    assert (result.history.periods, result.findings[0].kind) == (60, "unit")
    assert result.pvalue < result.detectors["scan"].pvalue
    assert quick(before.drop("at"), after.drop("at")).history is None


def test_times_inside_json_give_a_history_when_the_rows_are_sampled():
    table = changed(shop(35, 100), DAY == 34, price=PRICE * 100)
    payload = pl.struct(pl.col("at").dt.to_string("%FT%TZ"), "price").struct.json_encode()
    result = quick(*(side.select("age", json=payload) for side in split(table, 34)), max_rows=1000)
    assert result.reference.rows_used < result.reference.rows_seen
    assert (result.time_column, result.history.periods) == ("json.at", 34)
    assert (result.findings[0].columns, result.findings[0].kind) == (("json.price",), "unit")


def test_independent_rows_keep_their_exact_test_when_compared_with_times():
    before, after = split(shop(35, 400).select("at", "age", "price", "country"), 28)
    result = quick(before, after.with_columns(pl.col("age") + 2))
    assert (result.history, result.smallest_pvalue) == (None, 0.001)
    assert result.findings[0].columns == ("age",)


def test_a_fault_within_one_segment_is_told():
    table = changed(
        shop(rows=600).drop("currency"), TODAY & (COUNTRY == "IS"), age=pl.col("age") + 45
    )
    first = today(table, segments=["country"]).findings[0]
    assert (first.columns, first.segment.value) == (("age",), "IS")
    assert first.sentence.startswith("`age` where `country` is IS: median")
    assert first.severity == "major"
    everywhere = today(changed(SHOP, TODAY, price=PRICE * 100), segments=["country"])
    assert everywhere.findings[0].segment is None


def test_a_change_of_meaning_in_an_embedding_is_told():
    rng = np.random.default_rng(0)
    topics = rng.normal(size=(62, 32))[SHOP.select(DAY).to_series()] * 0.1
    rows = rng.normal(size=topics.shape) + topics
    moved = rows + 0.7 * SHOP.select(TODAY).to_numpy()
    tables = [SHOP.with_columns(embedding=pl.Series(each)) for each in (rows, moved)]
    assert today(tables[0]).status == "no_drift"
    assert today(tables[1]).findings[0].columns == ("embedding",)


@pytest.mark.parametrize(("length", "reference"), [("1h", "2d"), ("1w", "24w")])
def test_hourly_and_weekly_monitors_work_in_the_same_way(length, reference):
    period = timedelta(hours=1) if length == "1h" else timedelta(weeks=1)
    table = changed(shop(rows=100), DAY == 58, price=PRICE * 100)
    table = table.with_columns(at=START + (pl.col("at") - START) * (period / timedelta(1)))
    windows = {"current": length, "period": length, "reference": reference}
    checks = replay(table, 55, 60, period=period, windows=windows)
    assert alerts(checks) == {58: "opened", 59: "recovered"}


def test_a_table_that_ended_long_ago_is_blamed_on_its_new_rows():
    summary = replay(SHOP, 400, 400)[400].summary
    assert "check that new rows are arriving" in summary
    assert "windows.reference" not in summary


@pytest.mark.parametrize(("value", "kind"), [(None, "nulls"), (3.0, "stuck")])
def test_rows_that_are_alike_because_a_column_was_lost_are_not_stale(value, kind):
    table = changed(SHOP.select("at", "price", "country"), DAY >= 59, price=pl.lit(value))
    assert [finding.kind for finding in today(table).findings] == [kind]


def test_a_stale_day_is_told_while_a_column_is_null():
    table = changed(TABLE_FAULTS["yesterday's rows"][0], DAY >= 59, price=None)
    assert [finding.kind for finding in today(table).findings] == ["stale", "nulls"]
