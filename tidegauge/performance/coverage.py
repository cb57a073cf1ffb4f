"""How well the labelled rows cover the current ones."""

from dataclasses import dataclass

import numpy as np

from tidegauge.detectors.design import Mask
from tidegauge.performance.basis import Term

# One row's Fisher information about a logit. It converts the coefficients' prior to rows.
ROW_INFORMATION = 0.2


@dataclass(frozen=True)
class Coverage:
    """How well the labelled rows cover the current ones.

    Attributes
    ----------
    effective_rows
        The effective sample size of the labelled rows, weighted by the density ratio.
    uncovered
        The share of current rows with a far higher leverage than labelled rows have.
    """

    effective_rows: float
    uncovered: float


def coverage(terms: Term, labelled: Mask, current: Mask) -> Coverage:
    """Measure coverage with the least-squares density ratio (Kanamori and others, 2009)."""
    known, served = terms[labelled], terms[current]
    gram = (known.T @ known).astype(np.float64)
    inverse = np.linalg.inv(gram + np.eye(len(gram)) / ROW_INFORMATION)
    usual, found = (
        ((sample @ inverse) * sample).sum(axis=1)
        for sample in (rows[:: 1 + len(rows) // 2000] for rows in (known, served))
    )
    mean = served.mean(axis=0, dtype=np.float64)
    # A labelled row's leverage is taken as if it were left out, as the current ones are.
    limit = 2 * np.quantile(usual / np.maximum(1 - usual, 1e-9), 0.98)
    return Coverage(float(1 / (mean @ inverse @ mean)), float(np.mean(found > limit)))
