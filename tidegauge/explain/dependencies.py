"""The rows in which a column no longer follows from others, as the autoencoder sees them."""

from __future__ import annotations

import copy
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np
from scipy.special import xlogy

from tidegauge.check_state import Prepared
from tidegauge.detectors import Hypothesis
from tidegauge.detectors.lazy import torch
from tidegauge.explain.coded_rows import CodedRows
from tidegauge.explain.formatting import percents

if TYPE_CHECKING:
    from tidegauge.detectors.pretraining.masked import MaskedAutoencoder

_CHUNK_VALUES = 2**22
_FITTED_ROWS, _PROBED_ROWS = 1024, 256
_MOST_SOURCES = 6
_CLEAR_RISE = 5


@dataclass(frozen=True, kw_only=True)
class Dependency:
    """One column's residuals in all pooled rows.

    Attributes
    ----------
    variables
        The column, then those that it follows from in the reference, the most telling first.
    coded, flagged
        The residuals in ranges, and as code 2 for the rows that disagree and 1 for the others.
    exact, total
        Whether a formula gives the column in the reference, and whether as a plain sum or product.
    """

    variables: tuple[int, ...]
    coded: CodedRows
    flagged: CodedRows
    exact: bool
    total: bool

    @property
    def shares(self) -> tuple[float, float]:
        """Of the rows that disagree, in the reference and in the current window."""
        before, after = np.split(self.flagged.codes == 2, [self.flagged.reference_rows])
        return float(before.mean()), float(after.mean())

    @property
    def is_broken_formula(self) -> bool:
        """The world may loosen a dependency, but it does not break a formula that held before."""
        was, now = self.shares
        return self.exact and now > _CLEAR_RISE * was

    def describe(self, columns: tuple[str, ...]) -> str:
        (was, now), (column, *sources) = self.shares, (f"`{name}`" for name in columns)
        listed = " and ".join(filter(None, [", ".join(sources[:-1]), sources[-1]]))
        if now < was:
            shares = f"rows that disagree from {percents(was, now)}"
            return f"{column} follows from {listed} more closely: {shares}"
        before, after = percents(was, now).split(" to ")
        rows = int(np.sum(self.flagged.codes[self.flagged.reference_rows :] == 2))
        return (
            f"{column} no longer follows from {listed} in {rows:,} row{'s' * (rows != 1)} "
            f"({after}, against {before} in the reference)"
        )


def find_dependencies(
    hypotheses: list[Hypothesis], prepared: Prepared, pooled: MaskedAutoencoder
) -> dict[Hypothesis, Dependency]:
    """Look into rejected residuals. The verdict is in, so the formulas may now see the windows.

    They are fitted again on the reference alone. On the pooled rows, a fault in most of the
    current window would pass for the rule.
    """
    from tidegauge.detectors.classifier.residuals import residual_codes

    n, rows, model = prepared.reference_rows, np.arange(len(prepared.order)), copy.deepcopy(pooled)
    fitted = max(_FITTED_ROWS, 3 * len(model.number_features))
    features, numbers = prepared.model_inputs(np.random.default_rng(0).permutation(n)[:fitted])
    model.fit_formulas(features, numbers)
    labels = model.columns.tolist()
    columns = [labels.index(hypothesis.variables[0]) for hypothesis in hypotheses]
    chunks = np.array_split(rows, 1 + len(rows) * len(model.owners) // _CHUNK_VALUES)
    residuals = [model.residuals(*prepared.model_inputs(some))[:, columns] for some in chunks]

    def dependency(column: int, codes: np.ndarray) -> Dependency:
        rises = model.sources(column, features[:_PROBED_ROWS], numbers[:_PROBED_ROWS])
        first, *others = sorted(rises, key=lambda source: -rises[source])[:_MOST_SOURCES]
        sources = first, *(source for source in others if rises[source] > 0.15 * rises[first])
        coded = CodedRows(codes, "continuous", np.ones(len(rows), np.bool_), n)
        return Dependency(
            variables=tuple(labels[each] for each in (column, *sources)),
            coded=coded,
            flagged=_flag(coded),
            exact=model.is_exact(labels[column]),
            total=model.is_exact(labels[column], rising=True),
        )

    found = map(dependency, columns, residual_codes(torch.cat(residuals)).T)
    return dict(zip(hypotheses, found, strict=True))


def _flag(coded: CodedRows) -> CodedRows:
    """Rows disagree past the limit that best tells the windows apart.

    A formula's misses may be too small for a high residual, so a low limit also counts if next to
    none of the reference passes it.
    """
    from tidegauge.detectors.classifier.residuals import DISAGREES

    windows = np.split(coded.codes, [coded.reference_rows])
    limits = np.arange(1, max(coded.codes.max(), DISAGREES) + 1)
    counts = np.array([[np.sum(window >= limit) for limit in limits] for window in windows])
    expected = np.outer(list(map(len, windows)), counts.sum(0).clip(1)) / len(coded.codes)
    allowed = (limits >= DISAGREES) | (counts[0] <= 0.01 * coded.reference_rows)
    limit = limits[allowed][xlogy(counts, counts / expected).sum(0)[allowed].argmax()]
    return replace(coded, codes=1 + (coded.codes >= limit).astype(np.uint8), scale="nominal")
