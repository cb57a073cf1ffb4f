import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegauge.detectors.design import make_design
from tidegauge.detectors.evidence import tail_share


def design(reference, current, units=None, folds=10):
    rng = np.random.default_rng(0)
    return make_design(
        reference, current, units=units, bins=64, folds=folds, permutations=199, rng=rng
    )


@given(st.integers(20, 3000), st.integers(20, 3000))
@settings(derandomize=True, deadline=None, max_examples=50)
def test_rows_fill_equal_bins_within_their_window(reference, current):
    dealt = design(reference, current)
    assert (
        len(set(dealt.rows))
        == len(dealt.rows)
        > 0.9 * min(reference + current, 40 * min(reference, current))
    )
    assert len(set(dealt.counts)) == 1
    assert ((dealt.rows >= reference) == dealt.current[dealt.row_bins]).all()
    for fold in range(dealt.folds):
        inside = dealt.fold == fold
        assert (dealt.arrangements[:, inside].sum(axis=1) == dealt.current[inside].sum()).all()


@pytest.mark.parametrize("shared", [False, True])
def test_a_unit_never_spans_two_folds_or_two_bins_of_a_window(shared):
    units = np.random.default_rng(1).integers(500, size=4000)
    units[3000:] += 0 if shared else 500
    dealt = design(3000, 1000, units)
    assert dealt.paired == shared
    used, bins = units[dealt.rows], dealt.row_bins
    assert len(set(zip(used, dealt.fold[bins], strict=True))) == len(set(used))
    in_windows = set(zip(used, dealt.current[bins], strict=True))
    assert len(set(zip(used, bins, strict=True))) == len(in_windows)


def test_few_arrangements_are_all_enumerated():
    dealt = design(280, 10, np.repeat(np.arange(29), 10))
    assert len(np.unique(dealt.arrangements, axis=0)) == len(dealt.arrangements) == 29
    assert (dealt.arrangements[0] == dealt.current).all()
    assert design(3, 3, folds=1).smallest_pvalue == pytest.approx(2 / math.comb(6, 3))


def test_contrasts_give_a_scaled_difference_of_means():
    values = np.random.default_rng(2).normal(size=300)
    dealt = design(200, 100, np.repeat(np.arange(12), [10, 40] * 6))
    sums = np.bincount(dealt.row_bins, values[dealt.rows])
    for arrangement, weights in zip(dealt.arrangements[:20], dealt.contrasts(), strict=False):
        chosen, rows = arrangement[dealt.row_bins], values[dealt.rows]
        gap = rows[chosen].mean() - rows[~chosen].mean()
        assert weights @ sums == pytest.approx(
            gap * math.sqrt(chosen.sum() * (~chosen).sum() / 300)
        )


def test_values_equal_up_to_rounding_are_ties():
    assert tail_share(np.array([0.1 + 0.2, 0.3, 0.0, 0.0]), 0.1 + 0.2) == 0.5
