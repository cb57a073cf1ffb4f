"""The test for a few periods: the classifier predicts each row's period, not its window.

A classifier of windows would learn the periods themselves, and there are too few to hold some
out. One that predicts periods (the design's bins) uses no window label, so it serves every
permutation alike, which keeps the p-value exact.
"""

from functools import partial
from typing import Literal

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.classifier.model import Classifier
from tidegauge.detectors.classifier.network import Trainer
from tidegauge.detectors.classifier.wide import BLOCK, VIEWS, WidePath
from tidegauge.detectors.design import Design, Float32Array, Floats, Integers

Compared = Literal["accuracy", "outputs", "hidden"]

_NETWORK_WEIGHT = 0.3
_MAX_SUMS = 2**24


def max_block_size(bins: int, columns: int) -> int:
    """The widest block of the wide path whose sums can be kept for every bin."""
    return int(np.clip(_MAX_SUMS // (VIEWS * bins * columns), 1, BLOCK))


def classify_periods(
    classifier: Classifier, trainer: Trainer, design: Design, stages: int, compared: Compared
) -> tuple[Floats, dict[str, Floats], Float32Array]:
    """How much more often held-out rows are placed in their own window, in every permutation.

    With it come the statistics that it is made of, and the logit of each of the design's rows, or
    NaN for those not held out.
    """
    paths = np.zeros((len(design.rows), 2), dtype=np.float32)
    statistics, paths[:, 0] = _network_statistics(classifier, trainer, design, stages, compared)
    parts = {}
    if classifier.wide is not None:
        by_ridge, paths[:, 1] = _ridge_statistics(classifier.wide, trainer, design)
        parts = {"ridge": by_ridge, "network": statistics}
        statistics = _standardise(by_ridge) + _NETWORK_WEIGHT * _standardise(statistics)
        parts["blend"] = statistics
    held = ~np.isnan(paths[:, 0])
    current = design.current[design.row_bins][held]
    tensor = torch.as_tensor(paths, device=trainer.pooled.device)
    if classifier.wide is not None and 0 < current.sum() < len(current):
        gaps = paths[held][current].mean(0) - paths[held][~current].mean(0)
        classifier.blend(tensor.new_tensor(paths[held]), tensor.new_tensor(gaps).clamp(min=0))
    return _standardise(statistics), parts, classifier.logits(tensor).cpu().numpy()


def _split_rows(design: Design, parts: int, rng: np.random.Generator) -> Integers:
    """A part for each of the design's rows, even within every bin, and none of them empty."""
    shifts = rng.integers(parts, size=design.bins)
    part = (np.arange(len(design.rows)) + shifts[design.row_bins]) % parts
    if (part == part[0]).all():  # only a handful of one-row bins can agree like this
        return _split_rows(design, parts, rng)
    return (np.cumsum(np.bincount(part) > 0) - 1)[part]


def _network_statistics(
    classifier: Classifier, trainer: Trainer, design: Design, stages: int, compared: Compared
) -> tuple[Floats, Floats]:
    """Score each stage of every bin's rows, then learn from it. The first's scores are NaN."""
    network, bins = trainer.network, design.row_bins
    stage = _split_rows(design, stages, trainer.rng)
    scores = np.full(len(bins), np.nan)
    width = network.head.in_features if compared == "hidden" else design.bins
    sums = np.zeros((design.bins, width))

    def work(scaled: Tensor, sizes: list[int]) -> tuple[Tensor, Tensor]:
        values = network.hidden(scaled)
        probabilities = network.head(values).softmax(1)
        if compared == "outputs":
            values = probabilities
        elif compared == "accuracy":
            values = probabilities == probabilities.amax(1, keepdim=True)
        totals = [part.sum(0) for part in values.double().split(sizes)]
        return classifier.log_ratio(probabilities), torch.stack(totals)

    for k in range(1, stage.max() + 1):
        trainer.train(design.rows[stage < k], bins[stage < k])
        part = design.subset(stage == k)
        scores[stage == k], totals = (each.cpu().numpy() for each in trainer.map_chunks(work, part))
        centred = totals - np.outer(part.counts / len(part.rows), totals.sum(0))
        sums += np.where(np.abs(centred) > 1e-6 * np.abs(totals), centred, 0)
    differences = design.subset(stage > 0).contrasts() @ sums
    weights = differences if compared == "hidden" else design.contrasts() * design.counts
    return (differences * weights).sum(1), scores


def _ridge_statistics(wide: WidePath, trainer: Trainer, design: Design) -> tuple[Floats, Floats]:
    """Regress the bins' labels on their wide features in each half, and score the other half.

    The regression discounts whatever varies from bin to bin anyway, such as the weather.
    """
    half = _split_rows(design, 2, trainer.rng)
    halves = [design.subset(half == h) for h in (0, 1)]
    residuals = [_residuals(wide, trainer, each) for each in halves]
    precision = ((residuals[0] + residuals[1]).square().mean(0) / 2).clamp(min=1).rsqrt()
    residuals = [each.mul_(precision) for each in residuals]
    contrasts = [each.contrasts() * np.sqrt(each.counts) for each in halves]
    statistics, scores = np.zeros(len(design.permutations)), np.zeros(len(half))
    total = torch.zeros_like(wide.weights)

    score = partial(wide.measure, summed=False)
    for train, test in ((0, 1), (1, 0)):
        gram = (residuals[train] @ residuals[train].T).double()
        gram.diagonal().add_(torch.linalg.eigvalsh(gram).median() + design.bins / 4)
        head = torch.linalg.inv(gram)
        predicted = (residuals[test] @ residuals[train].T).double() @ head
        statistics += (contrasts[test] @ predicted.cpu().numpy() * contrasts[train]).sum(1)
        observed = (head @ head.new_tensor(contrasts[train][0])).float()
        wide.weights = (observed @ residuals[train] * precision).view_as(total)
        total += wide.weights / 2
        scores[half == test] = trainer.map_chunks(score, halves[test])[0].cpu().numpy()
    wide.weights = total
    return statistics, scores


def _residuals(wide: WidePath, trainer: Trainer, design: Design) -> Tensor:
    """Bins x features: each bin's mean less the overall mean, times the root of its size."""
    sums = trainer.map_chunks(partial(wide.measure, scored=False), design)[1].flatten(1)
    mean, sizes = sums.sum(0) / len(design.rows), sums.new_tensor(design.counts)[:, None]
    return sums.addcmul_(sizes, mean, value=-1).div_(sizes.clamp(min=1).sqrt())


def _standardise(statistics: Floats) -> Floats:
    return (statistics - statistics.mean()) / max(statistics.std(), 1e-12)
