"""Residual charts for a finding that a column can no longer be predicted from the others."""

import copy

import numpy as np

from tidegauge.check_state import CheckState
from tidegauge.detectors.design import Integers
from tidegauge.detectors.lazy import torch
from tidegauge.report.columns import BinnedColumn
from tidegauge.report.plots import Bars

_PERCENTILES = (90, 99, 99.9)
_FITTED_ROWS, _MOST_ROWS = 1024, 20_000


def residual_tails(state: CheckState, name: str) -> tuple[Bars, BinnedColumn, Integers]:
    """Return bars of each window's share of large residuals, a flag per row, and those rows.

    The formulas are fitted on the reference alone, as they were for the finding.
    """
    prepared, rng = state.prepared, np.random.default_rng(0)
    assert prepared
    assert state.evidence
    model = copy.deepcopy(next(e.autoencoder for e in state.evidence.values() if e.autoencoder))
    sides = np.split(np.arange(len(prepared.order)), [prepared.reference_rows])
    before, after = (rng.permutation(side)[:_MOST_ROWS] for side in sides)
    fitted = max(_FITTED_ROWS, 3 * len(model.number_features))
    model.fit_formulas(*prepared.model_inputs(before[:fitted]))
    own = [prepared.encoding.variables[v].name == name for v in model.columns.tolist()]
    rows = np.concatenate([before, after])
    with torch.no_grad():
        residuals = model.residuals(*prepared.model_inputs(rows))[:, own].amax(1).numpy()
    past = residuals[:, None] > np.percentile(residuals[: len(before)], _PERCENTILES)
    shares = (side.mean(axis=0).tolist() for side in np.split(past, [len(before)]))
    bars = Bars(
        caption=f"Rows whose residual in `{name}` is above a percentile of the reference's",
        rows=list(zip((f"{each}th percentile" for each in _PERCENTILES), *shares, strict=True)),
    )
    labels = [f"rows {side} the {_PERCENTILES[1]}th percentile" for side in ("within", "past")]
    outlying = past[:, 1].astype(np.float64)
    return bars, BinnedColumn(name, outlying, len(before), 2, labels=labels), rows
