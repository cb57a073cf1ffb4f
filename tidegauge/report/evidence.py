"""Pictures of the evidence: each detector's null distribution, and the learned representation."""

import numpy as np

from tidegauge.check_state import CheckState
from tidegauge.detectors import Evidence
from tidegauge.detectors.evidence import first_with_classifier
from tidegauge.detectors.lazy import torch
from tidegauge.report.plots import SIDES, Mark, Plot, Scale, Tick, dots, stems, steps

_BINS = 40
_FARTHEST = 2.0
_DRAWN_ROWS = 400
_LAYERS = 8


def null_distribution(evidence: Evidence) -> Plot | None:
    """The statistic's permutation distribution, if it has one, with the observed value marked."""
    if not evidence.is_permuted:
        return None
    null, observed = evidence.null_distribution, evidence.statistic
    # Drawn to scale, a statistic far beyond the rest would squeeze them into one bar.
    shown = min(observed, null.max() + _FARTHEST * np.ptp(null)) if np.ptp(null) else observed
    scale = Scale.around(np.append(null, shown))
    counts = np.histogram(scale(null), _BINS, (0, 100))[0]
    at = float(scale(shown))
    return Plot(
        caption=f"Statistic in {len(null):,} other permutations",
        marks=[
            Mark("area chance", steps(counts / counts.max() * 90)),
            Mark("rule current", stems([at], 0, 100)),
        ],
        x=[tick for tick in scale.ticks() if shown == observed or tick.at < at - 10],
        flags=[Tick(at, "observed" if shown == observed else "observed, off the scale →")],
    )


def representation(state: CheckState) -> Plot | None:
    """Rows by the classifier's score and by the first axis of the autoencoder's representation."""
    prepared, autoencoder = state.prepared, state.autoencoder
    learned = first_with_classifier((state.evidence or {}).values())
    if not (prepared and autoencoder and learned):
        return None
    rng = np.random.default_rng(prepared.seed)
    sizes = prepared.reference_rows, len(prepared.order) - prepared.reference_rows
    count = min(*sizes, _DRAWN_ROWS)
    rows = np.concatenate([rng.choice(size, count, replace=False) for size in sizes])
    rows[count:] += prepared.reference_rows
    features = torch.from_numpy(prepared.encoding.features(prepared.codes.take(rows, axis=1)))
    with torch.inference_mode():
        hidden = autoencoder.encode(features).double().numpy()
    leading = hidden @ np.linalg.eigh(np.atleast_2d(np.cov(hidden.T)))[1][:, -1]
    odds = torch.from_numpy(learned.scores[rows]).logit(eps=1e-6).numpy()
    # Never narrower than odds of e to 1, so that noise is not blown up to fill the plot.
    reach = 1.05 * max(float(np.abs(odds).max()), 1)
    x = Scale(-reach, reach)(odds).reshape(2, count)
    y = Scale.around(leading, 0.03)(leading).reshape(2, count)
    return Plot(
        caption=f"{count} rows of each window",
        marks=[  # In alternating layers, so that neither window covers the other.
            Mark(f"speck {side}", dots(x[i, layer::_LAYERS], y[i, layer::_LAYERS]))
            for layer in range(_LAYERS)
            for i, side in enumerate(SIDES)
        ],
        x=[Tick(0, "← like the reference"), Tick(100, "like the current →")],
    )
