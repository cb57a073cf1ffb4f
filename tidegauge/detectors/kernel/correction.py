"""Removing compression's error from the kernel's main directions, by control variates.

A coreset's sum in the kernel's space stands for its bin's sum. Along a few chosen directions the
bin's true sum costs only one pass over its rows, so it replaces the coreset's there. The directions
are the constant and linear terms of the kernel's Taylor series, and what some landmark rows add to
those (Nystrom's method, Williams and Seeger 2001). None depends on a window label.
"""

import math
from dataclasses import replace

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Design
from tidegauge.detectors.kernel.gaussian import Gaussian, take
from tidegauge.detectors.kernel.gram import Coreset

_CENTRAL_ROWS = 512
_RIDGE = 1e-3
_ROOT_LN2 = math.sqrt(math.log(2))


def correction(
    pooled: Tensor,
    design: Design,
    kernel: Gaussian,
    coreset: Coreset,
    landmarks: int,
    rng: np.random.Generator,
) -> Tensor:
    """What to add to the bins x bins kernel sums of a coreset, once its ``noise`` is taken off."""
    kernel = _about_mean(kernel, take(pooled, rng.choice(design.rows, _CENTRAL_ROWS)))
    chosen = take(pooled, rng.choice(design.rows, landmarks))
    marks = kernel.transform(chosen)
    mark_halves = marks.square().sum(1) / -2

    def sum_block(rows: Tensor, weights: Tensor) -> Tensor:
        """The weighted sums of the Taylor terms, and of the kernel at each landmark."""
        points = kernel.transform(rows)
        halves = torch.linalg.vector_norm(points, dim=1, keepdim=True).square_() / -2
        values = torch.addmm(mark_halves, points, marks.T).add_(halves).clamp_(-40, 0).exp2_()
        scaled = weights * halves.clamp_(min=-40).exp2_().T
        terms = scaled.sum(1, keepdim=True), _ROOT_LN2 * (scaled @ points)
        return torch.cat([*terms, weights @ values], 1)

    own = sum_block(chosen, torch.eye(landmarks).to(marks)).double()
    mark_terms, among = own[:, :-landmarks], own[:, -landmarks:]
    variances, vectors = torch.linalg.eigh(among - mark_terms @ mark_terms.T)
    whitener = vectors * (variances.abs() + _RIDGE).rsqrt()

    def coordinates(points: Coreset) -> Tensor:
        """Each bin's sum along each direction. The directions are orthonormal, or a bit shorter."""
        sums = points.sums(pooled, sum_block, width=own.shape[1])[points.slots]
        terms, values = sums[:, :-landmarks], sums[:, -landmarks:]
        return torch.cat([terms, (values - terms @ mark_terms.T) @ whitener], 1)

    true, kept = coordinates(Coreset.whole(pooled, design, rng)), coordinates(coreset)
    return true @ true.T - kept @ kept.T + (true - kept).square().sum(1).diag()


def _about_mean(kernel: Gaussian, rows: Tensor) -> Gaussian:
    """The kernel, centred where its Taylor series is closest. Far rows count for nothing."""
    points = kernel.transform(rows)
    weights = (points.square().sum(1) / -16).exp2()
    shift = weights @ points / (weights.sum() + 1)
    return replace(kernel, centre=kernel.centre + shift / kernel.stretch)
