import html
import re
from dataclasses import replace
from datetime import timedelta

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegauge
from tests import checks
from tidegauge import report
from tidegauge.report import charts, check, formatting
from tidegauge.report.columns import bin_column
from tidegauge.report.evidence import null_distribution
from tidegauge.report.plots import Scale
from tidegauge.windows import Periods


def text_of(page):
    """What a reader sees."""
    return " ".join(html.unescape(re.sub(r"(?s)<style>.*?</style>|<[^>]*>", "", page)).split())


def heights(mark):
    return [100 - float(y) for y in re.findall(r"V(-?[\d.]+)", mark.path)]


def assert_drawable(plot):
    for mark in getattr(plot, "marks", ()):
        assert not re.search("nan|inf", mark.path)
        assert all(-0.1 <= height <= 100.1 for height in heights(mark))


def test_a_drifted_check_leads_with_its_verdict_and_draws_each_finding():
    state = checks.drifted()
    text = text_of(report.render(state, reproduce="tidegauge run 'a<b.yaml'"))
    order = [
        "Major drift shop",
        "What to do",
        "Fri 1 Mar 2024 300 rows in 1 day",
        "31 Jan to 27 Feb 2024 8,400 rows in 28 days",
        "What changed",
        "Could it be chance?",
        "Map of the rows",
        "All 9 expectations passed",
        "2 columns left out",
        "tidegauge run 'a<b.yaml'",
        state.result.current.digest,
    ]
    places = [text.index(part) for part in order]
    assert places == sorted(places)
    captions = {
        finding.columns[0]: [chart.caption for chart in drawn]
        for finding, drawn in check.describe(state)["cards"]
    }
    assert captions.pop(checks.SCRIPT) == ["Distribution", "Median and middle 80%, by day"]
    assert captions.pop(checks.FORMULA) == ["Share of rows", "Share missing, by day"]
    assert captions.pop(checks.IMAGE) == ["Share of rows", f"Share of {checks.STYLE}, by day"]
    (pair,) = captions.values()
    assert pair[2:] == ["Their rank correlation, by day"]


def test_a_quiet_check_names_no_cause():
    text = text_of(report.render(checks.quiet()))
    assert "No drift shop" in text
    assert "What to do: Nothing." in text
    assert "What changed" not in text


@pytest.mark.parametrize("days", [0, 5])
def test_data_that_could_not_be_checked_never_reads_as_no_drift(days):
    monitor = checks.monitor(windows={"reference": "28d", "timezone": "Asia/Tokyo"})
    as_of = checks.AS_OF + timedelta(days)
    state = checks.check(checks.table(), monitor, as_of, drop=[] if days else [checks.SCRIPT])
    text = text_of(report.render(state, timezone="Asia/Tokyo"))
    assert ("Too little data" if days else f"Invalid data shop {checks.SCRIPT} is missing") in text
    assert ("Whether it has drifted is not known" if days else "other columns were tested") in text
    assert "(Tokyo)" in text
    assert "No drift" not in text


def test_invalid_data_shows_the_problem_first_and_then_the_columns_that_were_tested():
    text = text_of(report.render(checks.partly_invalid()))
    order = [
        "Invalid data shop weight is missing",
        "The other columns were tested, and some of them drifted",
        "300 rows in 1 day",
        "The schema changed",
        f"{checks.SCRIPT} is new",
        "What changed in the other columns",
        "Could it be chance?",
    ]
    places = [text.index(part) for part in order]
    assert places == sorted(places)
    assert "the one at the top" not in text
    assert "p-value" not in text[: places[3]]


def test_a_change_of_schema_is_shown_without_drift_too():
    state = checks.quiet()
    assert "The schema changed" not in report.render(state)
    result = state.result.model_copy(update={"schema_changes": ["`coupon` is new"]})
    text = text_of(report.render(replace(state, result=result)))
    assert "The schema changed coupon is new" in text


def test_a_rows_values_appear_only_when_asked_for():
    assert "@example.org" not in report.render(checks.drifted())
    stored = checks.check(checks.table(), checks.monitor(store_values=True))
    assert "@example.org" in report.render(stored)


def test_a_segments_finding_is_drawn_from_its_rows_alone():
    rng = np.random.default_rng(0)
    before, after = (
        pl.DataFrame(
            {"shop": rng.choice(["a", "b"], 3000, p=[0.97, 0.03]), "paid": rng.random(3000) < 0.5}
        )
        for _ in range(2)
    )
    after = after.with_columns(paid=pl.col("paid") & (pl.col("shop") == "a"))
    result = tidegauge.compare(before, after, segments=["shop"])
    finding, drawn = check.describe(result._state)["cards"][0]
    assert finding.segment.value == "b"
    assert sorted(now for _, _, now in drawn[0].rows) == [0, 1]
    assert "of the rows where shop is b would have to change" in text_of(result.to_html())


def test_a_broken_formula_is_drawn_by_its_residuals():
    parts = np.random.default_rng(0).lognormal(3, 0.5, (1200, 3))
    total = parts.sum(axis=1)
    total[-60:] = total[-60:][::-1]
    rows = pl.DataFrame(parts).with_columns(total=total)
    result = tidegauge.compare(rows[:600], rows[600:], detectors=["ssl_c2st_m"])
    finding, [bars] = check.describe(result._state)["cards"][0]
    assert finding.kind == "dependency"
    assert bars.rows[1] == ("99th percentile", pytest.approx(0.01), pytest.approx(0.11, abs=0.025))


@pytest.mark.slow
def test_wide_tables_and_embeddings_give_a_small_page_that_names_every_column():
    rng = np.random.default_rng(0)
    before, after = (
        pl.DataFrame(rng.normal(shift, size=(150, 300))).with_columns(
            vector=pl.Series(rng.normal(shift, size=(150, 20)))
        )
        for shift in (0, 1)
    )
    page = tidegauge.compare(before, after).to_html()
    assert len(page.encode()) < 500_000
    assert all(f"<code>{name}</code>" in page for name in before.columns)


def test_an_embedding_is_drawn_by_the_part_that_moved():
    before, after = np.random.default_rng(0).normal(size=(2, 1000, 100))
    frames = [pl.DataFrame({"vector": rows}) for rows in (before, after + 0.3)]
    result = tidegauge.compare(*frames, detectors=["scan"])
    _, [bars] = check.describe(result._state)["cards"][0]
    assert bars.caption == "Share of rows by component 1"
    shares = np.array([row[1:] for row in bars.rows])
    assert shares.sum(axis=1) == pytest.approx([0.4] * 5, abs=0.05)
    assert (np.abs(np.diff(shares[[0, -1]])) > 0.3).all()


def test_images_are_drawn_by_a_measure_that_moved():
    before, after = np.random.default_rng(0).integers(100, size=(2, 100, 8, 8), dtype=np.uint8)
    result = tidegauge.compare(before, after + 100, detectors=["scan"])
    _, [bars] = check.describe(result._state)["cards"][0]
    assert bars.caption == "Share of rows by brightness"
    assert (bars.rows[0][2], bars.rows[-1][1]) == (0, 0)
    assert 50 < float(bars.rows[-1][0].removeprefix("over ")) < 160


def test_shares_are_those_of_each_window():
    values = pl.Series(["a"] * 60 + ["b"] * 30 + [None] * 10 + ["a"] * 10 + ["new"] * 39 + ["rare"])
    column = bin_column("x", values, 100, bins=10)
    assert charts.distribution(column).rows == [
        ("new", 0, 0.78),
        ("a", 0.6, 0.2),
        ("b", 0.3, 0),
        ("1 other value", 0, 0.02),
        ("(missing)", 0.1, 0),
    ]
    assert column.summary() == ("share of new:", "0%", "78%")


def test_a_histogram_agrees_with_numpys():
    values = np.random.default_rng(0).normal(size=5000) + (np.arange(5000) >= 4000)
    column = bin_column("x", pl.Series(values), 4000, bins=20)
    low, high = column.scale.low, column.scale.high
    for shares, side in zip(column.shares, np.split(values, [4000]), strict=True):
        counts = np.histogram(side.clip(low, high), 20, (low, high))[0]
        np.testing.assert_allclose(shares, [*counts / len(side), 0])


def test_a_long_tail_does_not_squeeze_the_rest_into_one_bar():
    column = bin_column(
        "x", pl.Series(np.random.default_rng(0).lognormal(0, 2, 4000)), 2000, bins=36
    )
    assert column.shares.max() < 0.25
    assert {"1", "10"} <= {tick.label for tick in column.ticks}


def test_infinities_fall_in_the_end_bars_and_leave_the_scale_alone():
    values = np.where(np.arange(1000) >= 900, np.inf, np.random.default_rng(0).normal(size=1000))
    column = bin_column("x", pl.Series(values), 500, bins=20)
    assert column.scale.high < 4
    assert column.shares[1, -2] == pytest.approx(0.2, abs=0.02)


def test_the_observed_statistic_is_marked_where_it_lies():
    for state, beyond in ((checks.drifted(), True), (checks.quiet(), False)):
        plot = null_distribution(state.evidence["scan"])
        filled = np.flatnonzero(heights(plot.marks[0]))
        assert (plot.flags[0].at > (filled.max() + 1) * 100 / 40) == beyond


@settings(derandomize=True, max_examples=80, deadline=None)
@given(
    st.lists(st.none() | st.floats() | st.integers(-5, 50).map(float), min_size=2, max_size=40),
    st.floats(0, 1),
    st.sampled_from([0, 1e9, 1e18]),
)
def test_any_numbers_can_be_drawn(values, where, offset):
    split = 1 + int(where * (len(values) - 2))
    column = bin_column("x", pl.Series(values, dtype=pl.Float64) + offset, split, bins=12)
    np.testing.assert_allclose(column.shares.sum(axis=1), 1)
    times = checks.table()["at"][::200].head(len(values))
    drawn = [
        charts.sketch(column),
        charts.distribution(column),
        *charts.joint(column, column),
    ]
    drawn += [charts.over_time([column] * n, times, Periods(), nulls=False) for n in (1, 2)]
    for plot in drawn:
        assert_drawable(plot)
    assert all(column.summary())


@settings(derandomize=True, deadline=None)
@given(st.floats(-1e12, 1e12), st.floats(1e-3, 1e12))
def test_tick_labels_are_distinct_and_say_where_they_stand(low, width):
    scale = Scale(low, low + width + abs(low) * 1e-9)
    ticks = scale.ticks()
    assert len({tick.label for tick in ticks}) == len(ticks) > 0
    for tick in ticks:
        powers = str.maketrans({",": "", "M": "e6", "B": "e9", "T": "e12"})
        assert scale(float(tick.label.translate(powers))) == pytest.approx(tick.at, abs=0.01)


@settings(derandomize=True)
@given(st.text("`<>&\"'a/ ", max_size=12))
def test_a_sentence_holds_no_markup_but_code(text):
    bare = re.sub("</?code>", "", str(formatting.sentence(text)))
    assert not set(bare) & set("<>\"'")
    assert html.unescape(bare).replace("`", "") == text.replace("`", "")


def test_a_backtest_shows_each_check_in_its_place():
    backtest = checks.replayed()
    text = text_of(report.render_backtest(backtest))
    assert "3 checks would have raised 2 alerts and started 0 retrainings" in text
    assert "1 window could not be checked" in text
    described = checks.described(backtest)
    [incident] = described["incidents"]
    assert [check.label("UTC") for check in incident.events] == ["2024-03-01", "2024-03-02"]
    unchecked, _, drift, *_ = described["effects"].marks
    assert [height > 0 for height in heights(drift)[:3]] == [False, True, False]
    assert heights(unchecked)[:3] == [0, 0, 100]
    assert described["heat"].y[-1].label == "email"  # The one column that is never a cause.


def test_a_long_backtest_stays_small_and_loses_no_drift():
    backtest = checks.replayed()
    quiet, drift, _ = backtest.checks
    many = [
        (drift if k == 1234 else quiet).model_copy(
            update={"as_of": backtest.start + timedelta(hours=k + 1)}
        )
        for k in range(5000)
    ]
    backtest = backtest.model_copy(update={"checks": many})
    assert len(report.render_backtest(backtest)) < 500_000
    assert np.count_nonzero(heights(checks.described(backtest)["effects"].marks[2])) == 1
