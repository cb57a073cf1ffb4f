import numpy as np
import pytest
from scipy import stats

from tidegauge.detectors import Scan
from tidegauge.detectors.design import make_design
from tidegauge.detectors.scan.deviance import SubsetDesign, neg_log_p
from tidegauge.detectors.variables import Variables


def design(reference, current, seed=0):
    return make_design(
        reference, current, bins=256, permutations=199, rng=np.random.default_rng(seed)
    )


def test_a_rare_flag_gets_the_deviance_of_the_g_test():
    made = design(6000, 2000)
    flags = np.ones(8000, dtype=np.uint8)
    flags[:10] = flags[-25:] = 2
    permutations, used = SubsetDesign(made, made.counts), flags[made.rows]
    table = np.array([[0], [0], [1]], dtype=np.float32)
    histogram = np.add.reduceat(np.eye(3, dtype=np.float32)[used], made.offsets[:-1])
    deviances = permutations.deviances(histogram, table, np.arange(3) > 0)
    counts = stats.contingency.crosstab(used, made.rows >= 6000).count
    expected = stats.chi2_contingency(counts, correction=False, lambda_="log-likelihood").statistic
    assert deviances[0, 0] == pytest.approx(expected, rel=0.01)
    assert stats.chi2_contingency(counts, correction=False).statistic > 1.15 * expected


def test_neg_log_p_is_close_to_the_chi_squared_tail():
    deviances = np.array([4, 10, 30], dtype=np.float32)
    assert neg_log_p(deviances) == pytest.approx(-stats.chi2.logsf(deviances, 1), abs=0.15)


def test_past_the_limit_the_most_related_pairs_are_the_ones_tested():
    codes = np.random.default_rng(0).integers(1, 30, size=(200, 2000)).astype(np.uint8)
    codes[150, :1600] = codes[7, :1600]
    variables = Variables(codes=codes, scales=["discrete"] * 200, columns=[*map(str, range(200))])
    evidence = Scan(pairs=20).scan(variables, design(1000, 1000))
    assert (next(iter(evidence.hypotheses)).variables, evidence.pvalue) == ((7, 150), 0.005)


def test_pvalues_are_uniform_without_drift():
    pvalues = []
    for seed in range(150):
        codes = np.random.default_rng(seed).geometric(0.3, size=(3, 330)).astype(np.uint8) - 1
        scales = ["discrete", "nominal", "continuous"]
        variables = Variables(codes=codes, scales=scales, columns=list("abc"))
        evidence = Scan().scan(variables, design(300, 30, seed))
        pvalues.append(evidence.pvalue)
    assert stats.kstest(pvalues, "uniform").pvalue > 0.01
