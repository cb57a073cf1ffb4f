"""The scan, which shares one false-alarm budget between columns, pairs and segments."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import TYPE_CHECKING, Any

import numpy as np

from tidegauge.detectors.contract import PERMUTATIONS, Detector, EncodedTable
from tidegauge.detectors.design import Design, Float32Array
from tidegauge.detectors.evidence import Evidence, Hypothesis, step_down
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.detectors.variables import NULL, Variables

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.scan.deviance import SubsetDesign

_COLUMN_SHARE, _PAIR_SHARE, _DIFFUSE_SHARE = 0.7, 0.25, 0.05
_SEGMENT_SHARE = 0.4
_PAIR_BUDGETS = 10
_PAIRS_PER_JOB = 32
# Most faults touch one column or one pair, where the scan is far stronger than a joint test.
_WEIGHT = 6

Family = tuple[list[Hypothesis], Float32Array]


@dataclass(frozen=True, kw_only=True)
class Scan(Detector):
    """Tests of each variable's nulls and values, and of pairs, in the whole and in segments.

    Attributes
    ----------
    pairs
        The most pairs to test. Past it, the most correlated in the pooled rows are taken.
        Segments have as many each, but ten times as many in all.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> evidence = Scan().test(x, y + [0, 1, 0])
    >>> evidence.pvalue, next(iter(evidence.hypotheses)).variables
    (0.001, (1,))
    """

    pairs: int = 1000
    bins: int = 256
    permutations: int = PERMUTATIONS

    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        """Scan each column of numbers by rank, on the CPU whatever their device."""
        evidence = self.scan(Variables.by_rank(pooled.flatten(1).cpu().numpy()), design)
        return replace(evidence, details=evidence.details | {"device": "cpu"})

    def evaluate_table(
        self, table: EncodedTable, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        return self.scan(table.variables, design)

    @borrowed_threads()
    def scan(self, variables: Variables, design: Design) -> Evidence:
        """Test coded variables. Those of one column share that column's budget."""
        from tidegauge.detectors.scan.deviance import SubsetDesign

        codes, segments = variables.codes, variables.segments
        places = np.full(codes.shape[1], -1)
        places[design.rows] = np.arange(len(design.rows))

        def search(segment: int | None) -> tuple[Family, Float32Array]:
            """The hypotheses that may be significant, and the largest score among the others."""
            rows: Any = slice(None)
            share, pairs = 1 - _SEGMENT_SHARE * bool(segments), self.pairs
            if segment is not None:
                rows = np.sort(places[segments[segment]])
                rows = rows[rows >= 0]
                share = _SEGMENT_SHARE / len(segments)
                pairs = math.ceil(pairs * min(_PAIR_BUDGETS / len(segments), 1))
            counts = np.bincount(design.row_bins[rows], minlength=design.bins)
            part = replace(variables, codes=codes.take(design.rows[rows], axis=1, mode="clip"))
            subset = SubsetDesign(design, counts)
            found, blocks = zip(*_families(part, subset, pairs), strict=True)
            hypotheses, scores = list(chain(*found)), np.concatenate(blocks) + math.log(share)
            # Below zero a hypothesis cannot be significant, but each family keeps its best.
            keep = np.concatenate([np.arange(len(b)) == b[:, 0].argmax() for b in blocks])
            keep |= scores[:, 0] > 0
            chosen = [replace(hypotheses[k], segment=segment) for k in np.flatnonzero(keep)]
            return (chosen, scores[keep]), scores[~keep].max(axis=0, initial=-np.inf)

        kept, rests = zip(search(None), *in_threads(search, range(len(segments))), strict=True)
        entries = [entry for block in kept for entry in zip(*block, strict=True)]
        hypotheses, scores = zip(*sorted(entries, key=lambda entry: -entry[1][0]), strict=True)
        rest = np.max(rests, axis=0)
        statistics, steps = np.maximum(np.max(scores, axis=0), rest), step_down(scores, rest)
        return Evidence.from_statistics(
            statistics,
            details={"rows": len(design.rows), "variables": len(codes), "segments": len(segments)},
            weight=_WEIGHT,
            hypotheses=dict(zip(hypotheses, steps, strict=True)),
        )


def _families(variables: Variables, subset: SubsetDesign, max_pairs: int) -> Iterator[Family]:
    """The three families of hypotheses: columns, all columns together, and ``max_pairs`` pairs."""
    from tidegauge.detectors.scan.columns import count_codes, scan_columns
    from tidegauge.detectors.scan.deviance import varying_terms
    from tidegauge.detectors.scan.pairs import CoarseCodes, choose_pairs, scan_pairs

    codes, scales, columns = variables.codes, np.array(variables.scales), variables.columns
    parts, pooled = Counter(columns), count_codes(codes)
    scores = scan_columns(codes, pooled, scales, subset)
    log_weights = np.log([[_COLUMN_SHARE / len(parts) / parts[c]] for c in columns], dtype="f")
    # Each variable's values are tested, and then its nulls if it has any.
    tested = np.column_stack([np.full(len(codes), True), pooled[:, NULL] > 0])
    hypotheses = [
        Hypothesis("nulls" if n else "values", (v,)) for v, n in np.argwhere(tested).tolist()
    ]
    yield hypotheses, np.stack([scores.values + log_weights, scores.nulls + log_weights], 1)[tested]

    varying = np.flatnonzero(np.count_nonzero(pooled[:, 1:], axis=1) > 1).tolist()
    if len(varying) > 2:
        shifts = scores.shifts[varying]
        leaders = tuple(varying[k] for k in np.argsort(-shifts[:, 0], kind="stable"))
        diffuse = subset.neg_log_p_of_sum(shifts.sum(axis=0), varying_terms(shifts))
        yield [Hypothesis("diffuse", leaders)], diffuse[None] + math.log(_DIFFUSE_SHARE)

    eligible = np.array([v for v in varying if parts[columns[v]] == 1])
    if len(eligible) > 1 and max_pairs:
        coarse = CoarseCodes(codes, pooled, scales)
        pairs = choose_pairs(coarse, eligible, max_pairs)
        blocks = np.array_split(pairs, math.ceil(len(pairs) / _PAIRS_PER_JOB))
        neg_log_ps = in_threads(lambda block: scan_pairs(coarse, block, subset), blocks)
        hypotheses = [Hypothesis("pair", tuple(pair)) for pair in pairs.tolist()]
        yield hypotheses, np.concatenate(neg_log_ps) + math.log(_PAIR_SHARE / len(pairs))
