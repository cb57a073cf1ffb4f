import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegauge.detectors.design import make_design
from tidegauge.detectors.evidence import tail_probability


def design(reference, current, units=None, folds=10):
    rng = np.random.default_rng(0)
    return make_design(
        reference, current, units=units, bins=64, folds=folds, permutations=199, rng=rng
    )


@given(st.integers(20, 3000), st.integers(20, 3000))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_rows_fill_equal_bins_within_their_window(reference, current):
    made = design(reference, current)
    assert (
        len(set(made.rows))
        == len(made.rows)
        > 0.9 * min(reference + current, 40 * min(reference, current))
    )
    assert len(set(made.counts)) == 1
    assert ((made.rows >= reference) == made.current[made.row_bins]).all()
    for fold in range(made.folds):
        inside = made.fold == fold
        assert (made.permutations[:, inside].sum(axis=1) == made.current[inside].sum()).all()


@pytest.mark.parametrize("shared", [False, True])
def test_a_unit_never_spans_two_folds_or_two_bins_of_a_window(shared):
    units = np.random.default_rng(1).integers(500, size=4000)
    units[3000:] += 0 if shared else 500
    made = design(3000, 1000, units)
    assert made.paired == shared
    used, bins = units[made.rows], made.row_bins
    assert len(set(zip(used, made.fold[bins], strict=True))) == len(set(used))
    in_windows = set(zip(used, made.current[bins], strict=True))
    assert len(set(zip(used, bins, strict=True))) == len(in_windows)


def test_few_permutations_are_all_enumerated():
    made = design(280, 10, np.repeat(np.arange(29), 10))
    assert len(np.unique(made.permutations, axis=0)) == len(made.permutations) == 29
    assert (made.permutations[0] == made.current).all()
    assert design(3, 3, folds=1).smallest_pvalue == pytest.approx(2 / math.comb(6, 3))


def test_contrasts_give_a_scaled_difference_of_means():
    values = np.random.default_rng(2).normal(size=300)
    made = design(200, 100, np.repeat(np.arange(12), [10, 40] * 6))
    sums = np.bincount(made.row_bins, values[made.rows])
    for permutation, weights in zip(made.permutations[:20], made.contrasts(), strict=False):
        chosen, rows = permutation[made.row_bins], values[made.rows]
        gap = rows[chosen].mean() - rows[~chosen].mean()
        assert weights @ sums == pytest.approx(
            gap * math.sqrt(chosen.sum() * (~chosen).sum() / 300)
        )


def test_values_equal_up_to_rounding_are_ties():
    assert tail_probability(np.array([0.1 + 0.2, 0.3, 0.0, 0.0]), 0.1 + 0.2) == 0.5
