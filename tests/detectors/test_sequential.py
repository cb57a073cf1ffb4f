"""The sequential test has a p-value and no permutations, alone and beside other detectors."""

import math

import numpy as np
import pytest

import tidegauge
from tests.detectors.conftest import NO_GPU
from tidegauge import report
from tidegauge.detectors import Evidence, FineTuning, Hypothesis, SequentialC2ST
from tidegauge.detectors.combining import Verdict, decide
from tidegauge.errors import InputError
from tidegauge.history import tail

X, Y = np.random.default_rng(0).normal(size=(2, 300, 3))
FIRST, SECOND = Hypothesis("values", (0,)), Hypothesis("values", (1,))


def bounded(pvalue):
    return Evidence(statistic=-math.log(pvalue), pvalue=pvalue, null_distribution=np.empty(0))


def ranked(rank, weight):
    """Evidence whose statistic and first hypothesis have this rank among 100."""
    statistics, weak = np.roll(np.arange(100.0, 0, -1), 1 - rank), np.arange(100.0)
    hypotheses = {FIRST: statistics, SECOND: weak}
    return Evidence.from_statistics(statistics, weight=weight, hypotheses=hypotheses)


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=NO_GPU)])
def test_the_pvalue_is_the_reciprocal_of_the_highest_product(device):
    detector = SequentialC2ST(fine_tuning=FineTuning(steps=45))
    evidences = [detector.test(X, Y + shift, device=device) for shift in (0, 0.3, 1)]
    for evidence in evidences:
        assert evidence.pvalue * math.exp(evidence.statistic) == pytest.approx(1)
        assert evidence.null_distribution.shape == (0,)
    assert 0.2 < evidences[0].pvalue <= 1
    assert 0 < evidences[-1].pvalue < 1e-6


def test_units_are_refused_and_the_tests_that_take_them_named():
    with pytest.raises(InputError, match=r"only rows as units.*ssl_c2st_m"):
        SequentialC2ST().test(X, Y, units=np.arange(600) // 6)


@pytest.mark.parametrize(
    ("bound", "rank", "pvalue", "first"),
    [(0.01, 30, 0.04, 0.4), (0.5, 3, 0.04, 0.04), (1, 90, 1, 1), (1e-20, 30, 0.01, 0.4)],
)
def test_each_side_is_divided_by_its_share(bound, rank, pvalue, first):
    verdict = decide({"bet": bounded(bound), "scan": ranked(rank, weight=3)}, smallest_pvalue=0.01)
    assert verdict.pvalue == pytest.approx(pvalue)
    assert verdict.hypotheses == pytest.approx({FIRST: first, SECOND: 1})


def test_either_side_alone_keeps_its_pvalue():
    assert decide({"bet": bounded(0.03)}) == Verdict(pvalue=0.03, hypotheses={})
    assert decide({"scan": ranked(3, weight=6)}).pvalue == 0.03


def test_alpha_holds_when_the_two_sides_never_reject_together():
    """That is the worst dependence, under which the smaller p-value would alarm twice as often."""
    pvalues = [
        decide({"bet": bounded((101 - rank) / 100), "scan": ranked(rank, weight=1)}).pvalue
        for rank in range(1, 101)
    ]
    assert np.sum(np.array(pvalues) <= 0.1) == 10


def test_the_tail_model_finds_no_reach_in_a_bound():
    assert tail.calibrate({"bet": bounded(1e-20)}, 1000, 1, 0.05).pvalue == 1


@pytest.mark.parametrize("others", [[], ["scan"]], ids=["alone", "with the scan"])
def test_a_check_decides_explains_and_draws_only_real_permutations(others):
    detectors = ["sequential_c2st", *others]
    assert tidegauge.compare(X, Y, detectors=detectors).status == "no_drift"
    result = tidegauge.compare(X, Y + np.array([0, 2, 0]), detectors=detectors)
    assert (result.status, result.findings[0].columns[0]) == ("drift", "column_1")
    assert result.detectors["sequential_c2st"].pvalue < result.smallest_pvalue == result.pvalue
    page = report.render(result._state)
    assert page.count("multiplies e-values") == 1
    assert page.count("Grey shows") == ("other permutations" in page) == len(others)
