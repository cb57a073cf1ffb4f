"""Sharing one false-alarm budget between columns, pairs and segments."""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from itertools import chain
from typing import Any, Literal

import numpy as np

from tidegauge.detectors.design import Design, Float32Array, Integers
from tidegauge.detectors.evidence import Evidence
from tidegauge.detectors.scan.columns import histogram, scan_nulls, scan_values
from tidegauge.detectors.scan.deviance import Permutations
from tidegauge.detectors.scan.pairs import CoarseCodes, choose_pairs, scan_pairs
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.detectors.variables import NULL, Codes, Scale
from tidegauge.errors import InputError

_COLUMNS, _PAIRS, _DIFFUSE = 0.7, 0.25, 0.05
_SEGMENTS = 0.4
_SEGMENTS_IN_FULL = 10
_PAIRS_A_BLOCK = 32


@dataclass(frozen=True)
class Hypothesis:
    """One thing that may have changed. ``diffuse`` is a small shift in many variables."""

    test: Literal["nulls", "values", "pair", "diffuse"]
    variables: tuple[int, ...]
    segment: int | None = None


Block = tuple[list[Hypothesis], Float32Array]


@dataclass(frozen=True, kw_only=True, eq=False)
class ScanEvidence(Evidence):
    """Evidence, with the hypotheses that could explain it, strongest first.

    Attributes
    ----------
    strengths
        Each hypothesis's observed -log p, plus the log of its share of the budget.
    remainders
        Hypotheses x permutations: the statistic had the stronger hypotheses not been tested. It
        serves to adjust p-values step by step, so that one huge change does not hide the next.
    """

    hypotheses: list[Hypothesis] = field(repr=False)
    strengths: Float32Array = field(repr=False)
    remainders: Float32Array = field(repr=False)


@dataclass(frozen=True, kw_only=True)
class Scan:
    """Tests of each variable's nulls and values, and of pairs, in the whole and in segments.

    Attributes
    ----------
    pairs
        The most pairs to test. Past it, the most correlated in the pooled rows are taken.
        Segments have as many each, but ten times as many in all.
    """

    pairs: int = 1000

    def __post_init__(self) -> None:
        if self.pairs < 0:
            raise InputError(f"pairs is {self.pairs}; use 0 or more")

    @borrowed_threads()
    def evaluate(
        self,
        codes: Codes,
        design: Design,
        *,
        scales: list[Scale],
        columns: list[str],
        segments: Sequence[Integers] = (),
    ) -> ScanEvidence:
        """Scan ``codes``, variables x pooled rows.

        Variables with the same name in ``columns`` share one column's budget. Each of ``segments``
        lists some of the pooled rows.
        """
        codes = np.take(codes, design.rows, axis=1)

        def search(
            segment: int | None,
        ) -> tuple[list[tuple[Hypothesis, Float32Array]], Float32Array]:
            """The hypotheses that may be significant, and the maximum of the others."""
            rows: Any = slice(None)
            share, pairs = 1 - _SEGMENTS * bool(segments), self.pairs
            if segment is not None:
                rows = np.flatnonzero(np.isin(design.rows, segments[segment], kind="table"))
                share = _SEGMENTS / len(segments)
                pairs = math.ceil(pairs * min(_SEGMENTS_IN_FULL / len(segments), 1))
            counts = np.bincount(design.row_bins[rows], minlength=design.bins)
            part = np.ascontiguousarray(codes[:, rows])
            permutations = Permutations.of(design, counts)
            found, blocks = zip(*_scan(part, permutations, scales, columns, pairs), strict=True)
            hypotheses, scores = list(chain(*found)), np.concatenate(blocks) + math.log(share)
            # Below zero a hypothesis cannot be significant, but each family keeps its best.
            keep = np.concatenate([np.arange(len(b)) == b[:, 0].argmax() for b in blocks])
            keep |= scores[:, 0] > 0
            chosen = [replace(hypotheses[k], segment=segment) for k in np.flatnonzero(keep)]
            rest = scores[~keep].max(axis=0, initial=-np.inf)
            return list(zip(chosen, scores[keep], strict=True)), rest

        searches = [search(None), *in_threads(search, range(len(segments)))]
        kept = [entry for entries, _ in searches for entry in entries]
        rest = np.max([rest for _, rest in searches], axis=0)
        kept.sort(key=lambda entry: -entry[1][0])
        scores = np.array([row for _, row in kept])
        remainders = np.maximum(np.maximum.accumulate(scores[::-1])[::-1], rest)
        return ScanEvidence.from_statistics(
            remainders[0],
            details={"rows": len(design.rows), "variables": len(codes), "segments": len(segments)},
            hypotheses=[hypothesis for hypothesis, _ in kept],
            strengths=scores[:, 0],
            remainders=remainders,
        )


def _scan(
    codes: Codes, permutations: Permutations, scales: list[Scale], columns: list[str], most: int
) -> Iterator[Block]:
    """The three families of hypotheses: columns, all columns together, and ``most`` pairs."""
    parts = Counter(columns)
    hypotheses, scores, shifts, pooled = [], [], [], []
    for v, (scale, column) in enumerate(zip(scales, columns, strict=True)):
        counts = histogram(codes[v], permutations)
        pooled.append(counts.sum(axis=0))
        log_weight = math.log(_COLUMNS / len(parts) / parts[column])
        values, shift = scan_values(counts, scale, permutations)
        shifts.append(shift)
        hypotheses.append(Hypothesis("values", (v,)))
        scores.append(values + log_weight)
        if pooled[v][NULL]:
            hypotheses.append(Hypothesis("nulls", (v,)))
            scores.append(scan_nulls(counts, permutations) + log_weight)
    yield hypotheses, np.array(scores)

    varying = [v for v, counts in enumerate(pooled) if np.count_nonzero(counts[1:]) > 1]
    if len(varying) > 2:
        leaders = tuple(sorted(varying, key=lambda v: -shifts[v][0]))
        diffuse = permutations.neg_log_p_of_sum(np.array(shifts)[varying])
        yield [Hypothesis("diffuse", leaders)], diffuse[None] + math.log(_DIFFUSE)

    eligible = np.array([v for v in varying if parts[columns[v]] == 1])
    if len(eligible) > 1 and most:
        coarse = CoarseCodes.of(codes, pooled, scales)
        pairs = choose_pairs(coarse, eligible, most)
        blocks = np.array_split(pairs, math.ceil(len(pairs) / _PAIRS_A_BLOCK))
        neg_log_ps = in_threads(lambda block: scan_pairs(coarse, block, permutations), blocks)
        hypotheses = [Hypothesis("pair", tuple(pair)) for pair in pairs.tolist()]
        yield hypotheses, np.concatenate(neg_log_ps) + math.log(_PAIRS / len(pairs))
