"""Pictures of the evidence: each detector against chance, and the learned representation."""

import numpy as np
import torch

from tidegauge.detectors import Evidence
from tidegauge.report.plots import SIDES, Mark, Plot, Scale, Tick, dots, stems, steps
from tidegauge.workings import Workings

_BINS = 40
_FARTHEST = 2.0
_FITTED_ROWS, _DRAWN_ROWS = 2000, 400
_LAYERS = 8


def against_chance(evidence: Evidence) -> Plot:
    """The statistic's permutation distribution, with the observed value marked."""
    null, observed = evidence.null_distribution, evidence.statistic
    # Drawn to scale, a statistic far beyond the rest would squeeze them into one bar.
    shown = min(observed, null.max() + _FARTHEST * np.ptp(null)) if np.ptp(null) else observed
    scale = Scale.around(np.append(null, shown))
    counts = np.histogram(scale(null), _BINS, (0, 100))[0]
    at = float(scale(shown))
    return Plot(
        caption=f"Statistic in {len(null):,} other arrangements",
        marks=[
            Mark("area chance", steps(counts / counts.max() * 90)),
            Mark("rule current", stems([at], 0, 100)),
        ],
        x=[tick for tick in scale.ticks() if shown == observed or tick.at < at - 10],
        flags=[Tick(at, "observed" if shown == observed else "observed, off the scale →")],
    )


@torch.inference_mode()
def representation(workings: Workings) -> Plot | None:
    """Rows as the autoencoder sees them, turned so that the windows differ from left to right.

    The turn is fitted to other rows than those drawn, so it cannot invent a difference.
    """
    prepared, autoencoder = workings.prepared, workings.autoencoder
    if not (prepared and autoencoder):
        return None
    rng = np.random.default_rng(prepared.seed)
    sizes = prepared.reference_rows, len(prepared.pooled) - prepared.reference_rows
    count = min(*sizes, _FITTED_ROWS + _DRAWN_ROWS)
    drawn = min(count // 2, _DRAWN_ROWS)
    if drawn < _LAYERS:
        return None
    rows = np.concatenate([rng.choice(size, count, replace=False) for size in sizes])
    rows[count:] += prepared.reference_rows
    features = torch.from_numpy(prepared.encoding.features(prepared.codes.take(rows, axis=1)))
    hidden = autoencoder.encode(features).double().numpy().reshape(2, count, -1)

    means = hidden[:, drawn:].mean(axis=1)
    within = (hidden[:, drawn:] - means[:, None]).reshape(-1, hidden.shape[2])
    covariance = within.T @ within / len(within)
    ridge = (0.01 * np.diag(covariance).mean() + 1e-12) * np.eye(len(covariance))
    across = np.linalg.solve(covariance + ridge, means[1] - means[0])
    explained = covariance @ across
    rest = covariance - np.outer(explained, explained) / (across @ explained + 1e-12)
    up = np.linalg.eigh(rest)[1][:, -1]
    x, y = (Scale.around(v, 0.03)(v) for v in (hidden[:, :drawn] @ axis for axis in (across, up)))
    return Plot(
        caption=f"{drawn} rows of each window",
        marks=[  # In alternating layers, so that neither window covers the other.
            Mark(f"speck {side}", dots(x[i, layer::_LAYERS], y[i, layer::_LAYERS]))
            for layer in range(_LAYERS)
            for i, side in enumerate(SIDES)
        ],
    )
