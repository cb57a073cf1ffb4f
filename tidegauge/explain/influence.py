"""How far each finding moves the model's output, measured on a stand-in for the model."""

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared
from tidegauge.detectors.design import Floats
from tidegauge.dtypes import factorise, unnamed
from tidegauge.results import TABLE_KINDS, Finding

_MOST_ROWS, _PROBED_ROWS, _MOST_VARIABLES, _MOST_OUTPUTS = 6000, 1000, 40, 3


def output_shifts(prepared: Prepared, findings: list[Finding], outputs: list[str]) -> list[float]:
    """Each finding's effect, times how far the output moves when its columns are shuffled.

    That is the mean change in the output, in standard deviations, that the finding accounts for.
    Boosted trees stand in for the model. They learn its output from both windows, with no labels.
    """
    rng = np.random.default_rng([prepared.seed, 15])
    sides = np.split(np.arange(len(prepared.order)), [prepared.reference_rows])
    rows = rng.permutation(np.concatenate([rng.permutation(s)[: _MOST_ROWS // 2] for s in sides]))
    variables = prepared.encoding.variables
    inputs = [v for v, variable in enumerate(variables) if variable.name not in outputs]
    codes, names = prepared.codes[:, rows][inputs].T, np.array([variables[v].name for v in inputs])
    wanted = {f.columns for f in findings if f.kind not in TABLE_KINDS and f.role == "feature"}
    reliance = dict.fromkeys(wanted, 0.0)
    for target in _targets(prepared, outputs, rows) if wanted else []:
        for columns, moved in _reliance(codes, names, target, list(wanted), rng).items():
            reliance[columns] = max(reliance[columns], moved)
    return [
        _share(each, prepared) * reliance.get(each.columns, each.role != "feature")
        for each in findings
    ]


def _targets(prepared: Prepared, outputs: list[str], rows: np.ndarray) -> list[Floats]:
    """The outputs of those rows as standardised numbers, with an indicator for a class."""
    raw, targets = prepared.raw, list[Floats]()
    for name in (name for name in reversed(outputs) if name in raw):
        values = unnamed(raw, name).gather(prepared.order[rows])
        if values.dtype.is_numeric():
            targets.append(values.cast(pl.Float64).to_numpy())
        else:
            classes = factorise(values)[1]
            targets += [1.0 * (classes == k) for k in np.argsort(-np.bincount(classes))[:2]]
    known = (np.where(np.isfinite(each), each, np.nan) for each in targets[:_MOST_OUTPUTS])
    varying = (each for each in known if len(np.unique(each[~np.isnan(each)])) > 1)
    return [(each - np.nanmean(each)) / np.nanstd(each) for each in varying]


def _reliance(
    codes: np.ndarray,
    names: np.ndarray,
    target: Floats,
    groups: list[tuple[str, ...]],
    rng: np.random.Generator,
) -> dict[tuple[str, ...], float]:
    """The mean change in the stand-in's output when each group of columns is shuffled."""
    from sklearn.ensemble import HistGradientBoostingRegressor

    codes, target = codes[~np.isnan(target)], target[~np.isnan(target)]
    kept = np.argsort([-_variance_explained(each, target) for each in codes.T])[:_MOST_VARIABLES]
    codes, names = codes[:, kept].astype(np.float64), names[kept]
    trees = HistGradientBoostingRegressor(
        max_iter=25, learning_rate=0.3, max_leaf_nodes=16, max_bins=64, early_stopping=False
    )
    probe = codes[:_PROBED_ROWS]
    before, moved = trees.fit(codes, target).predict(probe), {}
    for group in groups:
        shuffled = np.where(np.isin(names, group), probe[rng.permutation(len(probe))], probe)
        moved[group] = float(np.abs(trees.predict(shuffled) - before).mean())
    return moved


def _variance_explained(codes: np.ndarray, target: Floats) -> float:
    counts = np.bincount(codes)
    return float(
        (np.bincount(codes, target) ** 2 / counts.clip(1)).sum() - np.count_nonzero(counts)
    )


def _share(finding: Finding, prepared: Prepared) -> float:
    """The share of all current rows that the finding changes."""
    if (rows := prepared.segments.get(finding.segment) if finding.segment else None) is None:
        return finding.effect
    current = len(prepared.order) - prepared.reference_rows
    return finding.effect * np.count_nonzero(rows >= prepared.reference_rows) / current
