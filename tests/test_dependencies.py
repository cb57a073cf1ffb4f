"""A few rows in which a column no longer follows from others: found, named and pointed at."""

from datetime import UTC, datetime, timedelta

import numpy as np
import polars as pl
import pytest

import tidegauge
from benchmarks.faults import shuffle
from tests.orders import broken, orders

WITHOUT_PRETRAINING = ["c2st_m", "ctt", "scan"]


@pytest.mark.parametrize(
    ("column", "share", "tied"),
    [
        ("total", 0.02, {"price", "quantity"}),
        ("closed", 0.02, {"opened", "seconds"}),
        ("tier", 0.06, {"region", "member", "coupon", "vector"}),
        ("coupon", 0.06, {"region", "member", "tier", "vector"}),
        ("vector", 0.06, {"region", "member", "tier", "coupon"}),
    ],
)
def test_the_finding_names_the_columns_and_the_examples_are_the_rows(column, share, tied):
    reference, current, changed = broken(column, share)
    result = tidegauge.compare(reference, current)
    finding = result.findings[0]
    assert column in finding.columns
    assert set(finding.columns[:2]) <= {column, *tied}
    assert len({example.position for example in result.examples} & changed) >= 9


def test_the_sentence_counts_the_rows_and_a_broken_formula_is_a_broken_pipeline():
    reference, current, changed = broken("total", 0.03)
    (finding,) = (result := tidegauge.compare(reference, current)).findings
    column, first, second = finding.columns
    assert finding.sentence == (
        f"`{column}` no longer follows from `{first}` and `{second}` in {len(changed)} rows "
        "(3%, against 0% in the reference)"
    )
    assert (finding.kind, finding.broken_pipeline, result.alerting) == ("dependency", True, True)
    assert finding.effect == pytest.approx(len(changed) / 1000, abs=0.003)


def test_a_mended_formula_is_no_broken_pipeline():
    mended, faulty, _ = broken("total", 0.03)
    (finding,) = tidegauge.compare(faulty, mended).findings
    assert finding.sentence.endswith("more closely: rows that disagree from 3% to 0%")
    assert not finding.broken_pipeline


@pytest.mark.slow
def test_the_verdict_without_pretraining_misses_what_the_default_finds():
    def detections(**options):
        windows = (broken("seconds", 0.02, seed)[:2] for seed in range(4))
        return sum(tidegauge.compare(*pair, **options).status == "drift" for pair in windows)

    assert detections() == 4
    assert detections(detectors=WITHOUT_PRETRAINING) <= 1


@pytest.mark.parametrize("column", ["total", "seconds"])
def test_a_column_in_another_unit_is_not_told_again_as_a_dependency(column):
    reference, current, _ = broken("total", 0)
    result = tidegauge.compare(reference, current.with_columns(pl.col(column) * 100))
    assert [finding.columns for finding in result.findings] == [(column,)]


@pytest.mark.parametrize("rows", [50, 600, 1000])
def test_a_total_that_is_slightly_off_is_counted_however_many_rows_have_it(rows):
    parts = np.random.default_rng(0).lognormal([3.5, 2, 1.5], 0.6, (2000, 3)).round(2)
    frame = pl.DataFrame(parts, ["goods", "shipping", "tip"])
    frame = frame.with_columns(total=parts.sum(1) + 2 * (np.arange(2000) >= 2000 - rows))
    findings = tidegauge.compare(frame[:1000], frame[1000:]).findings
    (finding,) = (each for each in findings if each.kind == "dependency")
    assert (finding.columns[0], finding.broken_pipeline) == ("total", True)
    assert set(finding.columns) == set(frame.columns)
    assert f" in {rows:,} rows " in finding.sentence


def test_the_residuals_need_not_be_the_first_classifiers():
    result = tidegauge.compare(*broken("total", 0.03)[:2], detectors=["c2st", "ssl_c2st"])
    assert result.findings[0].columns[0] == "total"


@pytest.mark.parametrize(("share", "status"), [(0, "no_drift"), (0.05, "drift")])
def test_one_day_is_judged_against_the_days_before(share, status):
    rng = np.random.default_rng(1)

    def day(number):
        moment = datetime(2025, 1, 1, tzinfo=UTC) + timedelta(number)
        minutes = pl.duration(minutes=pl.int_range(pl.len()))
        return orders(400, rng).drop("vector").with_columns(at=pl.lit(moment) + minutes)

    reference = pl.concat([day(number) for number in range(30)])
    result = tidegauge.compare(reference, shuffle(day(30), "total", share, rng), time="at")
    assert (result.status, bool(result.history)) == (status, True)
    named = [(set(f.columns), f.broken_pipeline) for f in result.findings]
    assert named == [({"total", "price", "quantity"}, True)] * bool(share)
