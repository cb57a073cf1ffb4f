"""Compress Then Test, plain, low-rank and aggregated.

Domingo-Enrich, Dwivedi and Mackey (2023), "Compress Then Test: Powerful Kernel Testing in
Near-linear Time", arXiv:2301.05974.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from tidegauge.detectors.checks import check_settings
from tidegauge.detectors.contract import PERMUTATIONS, Detector, EncodedTable
from tidegauge.detectors.design import Design, Floats, Integers
from tidegauge.detectors.evidence import Details, Evidence, details_of, tail_probability
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import borrowed_threads

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.kernel.gaussian import Gaussian
    from tidegauge.detectors.kernel.gram import Coreset

_MAX_UNCOMPRESSED_ROWS = 4096
_TIE_BREAK = 1e-6


@dataclass(frozen=True, kw_only=True)
class CTT(Detector):
    """The Gaussian-kernel MMD test on a coreset of each bin, in near-linear time.

    This is CTT of Domingo-Enrich, Dwivedi and Mackey (2023): KT-Compress, then their "cheap
    permutations" of whole bins.

    The statistic is an unbiased estimate of that of ``MMD``. Up to 4,096 pooled rows are not
    compressed at all.

    Parameters
    ----------
    oversampling
        The paper's g: a bin of n rows is compressed to 2^g sqrt(n). Each step up costs four
        times as much and comes closer to the complete test's power.
    bins
        How many bins both samples are split into.
    bandwidth
        Of the kernel exp(-|x - y|^2 / bandwidth^2). By default, the median distance between
        pooled rows that differ.
    permutations
        How many permutations of the bins are drawn.
    least_kept
        Compress to no fewer rows than this in all, which buys mid-sized windows nearly the
        complete test's power for a fixed cost.
    landmarks
        If above 0, compression's error is removed along the kernel's linear terms and at this
        many random rows, and bins are compressed to half the size. This is not in the paper.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 20_000, 5))
    >>> CTT().test(reference, current + 0.05).pvalue
    0.001
    """

    oversampling: int = 2
    bins: int = 32
    bandwidth: float | None = None
    permutations: int = PERMUTATIONS
    least_kept: int = 0
    landmarks: int = 0

    def evaluate_table(
        self, table: EncodedTable, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        return self.evaluate(table.features(in_chunks=True), design, rng=rng)

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.gaussian import Gaussian
        from tidegauge.detectors.kernel.gram import statistics

        pooled = _flat(pooled)
        kernel = Gaussian.fit(pooled, design, rng, self.bandwidth)
        gram, coreset = self._gram(pooled, design, kernel, rng)
        details = _details(design, kernel, coreset)
        return Evidence.from_statistics(statistics(gram, design)[0], details=details)

    def _gram(
        self, pooled: Tensor, design: Design, kernel: Gaussian, rng: np.random.Generator
    ) -> tuple[Tensor, Coreset]:
        from tidegauge.detectors.kernel.compress import compress
        from tidegauge.detectors.kernel.correction import correction
        from tidegauge.detectors.kernel.gram import gaussian_gram

        # A few periods may keep as many points in all as the bins that were asked for would.
        share = max(self.bins / design.bins, 1) if design.grouped else 1
        usual = 2 ** (self.oversampling - bool(self.landmarks)) * np.sqrt(design.counts * share)
        least = design.counts * (self.least_kept / len(design.rows))
        sizes = _coreset_sizes(design, np.maximum(usual, least))
        coreset = compress(pooled, design, kernel, sizes, self.oversampling, rng)
        gram = gaussian_gram(pooled, coreset, kernel)
        if self.landmarks and len(coreset.rows) < len(design.rows):
            for scale, sums in enumerate(gram):
                one = replace(kernel, bandwidth=kernel.bandwidth / 2**scale, scales=1)
                sums += correction(pooled, design, one, coreset, self.landmarks, rng)
        return _subtract_noise(gram, coreset) if kernel.scales == 1 else gram, coreset


@dataclass(frozen=True, kw_only=True)
class AggregatedCTT(CTT):
    """CTT at several bandwidths, for differences whose scale is unknown.

    This is ACTT of Domingo-Enrich, Dwivedi and Mackey (2023), changed to give a p-value.

    The statistic is minus the logarithm of the smallest p-value among the bandwidths, and is
    calibrated on the same permutations.

    Parameters
    ----------
    oversampling, bins, permutations, least_kept, landmarks
        As for ``CTT``.
    bandwidth
        The widest, by default the median distance between pooled rows that differ.
    bandwidths
        How many to try, each half of the last.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 1000, 1))
    >>> AggregatedCTT().test(reference, np.round(2 * current) / 2).pvalue
    0.001
    """

    bandwidths: int = 5

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.gaussian import Gaussian
        from tidegauge.detectors.kernel.gram import statistics

        pooled = _flat(pooled)
        kernel = Gaussian.fit(pooled, design, rng, self.bandwidth)
        widths = kernel.bandwidth / 2 ** np.arange(self.bandwidths)
        # Unequal bins need each bandwidth's own noise taken off, and so their own compression.
        if design.grouped:
            kernels = [replace(kernel, bandwidth=width) for width in widths]
        else:
            kernels = [replace(kernel, scales=self.bandwidths)]
        results = [self._gram(pooled, design, each, rng) for each in kernels]
        values = statistics(torch.cat([gram for gram, _ in results]), design)
        neg_log_p = -np.log([tail_probability(row, row) for row in values])
        spread = values.std(axis=1, keepdims=True)
        scores = (values - values.mean(axis=1, keepdims=True)) / np.where(spread > 0, spread, 1)
        # Ranks alone tie so often among few permutations that none could stand out.
        evidence = neg_log_p + _TIE_BREAK * scores
        details = _details(design, kernel, results[0][1])
        details["best_bandwidth"] = float(widths[evidence[:, 0].argmax()])
        return Evidence.from_statistics(evidence.max(axis=0), details=details)


@dataclass(frozen=True, kw_only=True)
class LowRankCTT(Detector):
    """Light compression, then random Fourier features: linear in the rows whatever the bins.

    This is LR-CTT of Domingo-Enrich, Dwivedi and Mackey (2023), with the features of Rahimi and
    Recht (2007).

    Parameters
    ----------
    features
        How many random features stand for the kernel, half of them sines and half cosines.
    halvings
        How many times each bin is halved first. Up to 4,096 pooled rows are not compressed.
    oversampling
        The paper's g: the first halving takes 4^(g + 1) rows at a time.
    bins, bandwidth, permutations
        As for ``CTT``.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 20_000, 5))
    >>> LowRankCTT().test(reference, current + 0.05).pvalue
    0.001
    """

    features: int = 512
    halvings: int = 2
    oversampling: int = 2
    bins: int = 32
    bandwidth: float | None = None
    permutations: int = PERMUTATIONS

    def __post_init__(self) -> None:
        check_settings(self, features=(2, 2**16))

    @borrowed_threads()
    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        from tidegauge.detectors.kernel.compress import compress
        from tidegauge.detectors.kernel.gaussian import Gaussian
        from tidegauge.detectors.kernel.gram import statistics

        pooled = _flat(pooled)
        kernel = Gaussian.fit(pooled, design, rng, self.bandwidth)
        sizes = _coreset_sizes(design, design.counts / 2**self.halvings)
        coreset = compress(pooled, design, kernel, sizes, self.oversampling, rng)
        gram = _subtract_noise(_fourier_gram(pooled, coreset, kernel, self.features, rng), coreset)
        details = _details(design, kernel, coreset)
        return Evidence.from_statistics(statistics(gram, design)[0], details=details)


def _fourier_gram(
    pooled: Tensor, coreset: Coreset, kernel: Gaussian, features: int, rng: np.random.Generator
) -> Tensor:
    waves = features // 2
    # On transformed points the kernel is 2^(-|x - y|^2 / 2), whose spectrum has variance ln 2.
    draws = rng.normal(scale=math.sqrt(math.log(2)), size=(pooled.shape[1], waves))
    frequencies = torch.as_tensor(draws, dtype=pooled.dtype, device=pooled.device)

    def work(rows: Tensor, weights: Tensor) -> Tensor:
        phases = kernel.transform(rows) @ frequencies
        return torch.cat([weights @ phases.cos(), weights @ phases.sin_()], 1)

    sums = coreset.sums(pooled, work, 2 * waves)
    return coreset.unfold((sums @ sums.T / waves)[None])


def _flat(pooled: Tensor) -> Tensor:
    return pooled.flatten(1).contiguous() if torch.is_tensor(pooled) else pooled


def _coreset_sizes(design: Design, wanted: Floats) -> Integers:
    small = len(design.rows) <= _MAX_UNCOMPRESSED_ROWS
    return design.counts if small else np.ceil(wanted).astype(np.int64)


def _subtract_noise(gram: Tensor, coreset: Coreset) -> Tensor:
    """Take compression noise off the diagonal, where it would make large bins look unusual."""
    return gram - torch.as_tensor(coreset.noise, device=gram.device).diag()


def _details(design: Design, kernel: Gaussian, coreset: Coreset) -> Details:
    from tidegauge.detectors.kernel.halving_batched import halving_details

    details = details_of(design, coreset.rows) | {
        "bandwidth": kernel.bandwidth,
        "bins": design.bins,
        "coreset_rows": len(coreset.rows),
    }
    if coreset.rows.is_cuda and len(coreset.rows) < len(design.rows):
        details |= halving_details(coreset.rows.device)
    return details
