"""The bins x bins matrix of kernel sums, and from it the statistic of every permutation."""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Design, Float32Array, Floats, Integers
from tidegauge.detectors.kernel import tiles
from tidegauge.detectors.kernel.compress import Coreset
from tidegauge.detectors.kernel.gaussian import Gaussian, take
from tidegauge.detectors.threads import in_threads, iter_in_threads

Kernels = Callable[[Tensor, Tensor], Iterable[Tensor]]
"""From two sets of points, the matrix of each of several kernels."""

_STRIP_VALUES = 2**16
_STRIP_POINTS = (64, 512)
_PRODUCTS_AT_ONCE = 2**24


class Block(NamedTuple):
    """A run of points, the span of slots it touches, and a slots x points matrix of weights."""

    run: slice
    span: slice
    weights: Tensor


@dataclass(frozen=True, kw_only=True, eq=False)
class SortedCoreset:
    """A coreset sorted into ``slots``, a random order of its bins.

    Rounding depends on where a bin stands. In the design's order that would tell the windows
    apart, and decide the test when the data are so tied that all permutations are nearly equal.
    """

    rows: Tensor
    weights: Float32Array
    offsets: Integers
    slots: Integers

    @classmethod
    def of(cls, coreset: Coreset, rng: np.random.Generator) -> Self:
        slots = rng.permutation(len(coreset.noise))
        keys = slots[coreset.bins].astype(np.min_scalar_type(len(slots)))
        order = np.argsort(keys, kind="stable")
        return cls(
            rows=take(coreset.rows, order),
            weights=coreset.weights[order].astype(np.float32),
            offsets=np.append(0, np.cumsum(np.bincount(keys, minlength=len(slots)))),
            slots=slots,
        )

    def blocks(self, size: int) -> Iterator[Block]:
        """The points, ``size`` at a time."""
        device, every = self.rows.device, np.arange(len(self.slots))
        point_slots = np.repeat(every, np.diff(self.offsets))
        owners, slots, weights = (
            torch.as_tensor(array, device=device) for array in (point_slots, every, self.weights)
        )
        for first in range(0, len(point_slots), size):
            run = slice(first, first + size)
            span = slice(point_slots[first], point_slots[run][-1] + 1)
            yield Block(run, span, (slots[span, None] == owners[run]) * weights[run])

    def unfold(self, upper: Tensor) -> Tensor:
        """Whole matrices in the design's order, from their upper triangles in this one."""
        slots = torch.as_tensor(self.slots, device=upper.device)
        return upper[:, torch.minimum(slots[:, None], slots), torch.maximum(slots[:, None], slots)]


def gaussian_gram(pooled: Tensor, coreset: SortedCoreset, kernel: Gaussian) -> Tensor:
    """``blocked_gram`` for Gaussian kernels, which have compiled code on the CPU."""
    if not pooled.is_cpu:
        return blocked_gram(kernel.transform(pooled[coreset.rows]), coreset, kernel.matrices)
    size, bins = len(coreset.rows), len(coreset.slots)
    points = tiles.scratch(size + tiles.HEIGHT, pooled.shape[1] + 1)
    stretch = np.float32(kernel.stretch)
    tiles.gather(pooled.numpy(), coreset.rows.numpy(), size, kernel.centre.numpy(), stretch, points)
    width = int(np.clip(_STRIP_VALUES // pooled.shape[1] // 64 * 64, *_STRIP_POINTS))

    def work(first: int) -> Floats:
        last = min(first + width, size)
        return tiles.strip_sums(
            points, coreset.weights, coreset.offsets, kernel.scales, first, last
        )

    upper = np.zeros((kernel.scales, bins, bins))
    # The longest strips go first, and all are added in one order whatever the threads.
    for sums in iter_in_threads(work, range(0, size, width)[::-1]):
        _, high, span = sums.shape
        upper[:, :high, high - span : high] += sums
    return coreset.unfold(torch.from_numpy(upper))


def blocked_gram(points: Tensor, coreset: SortedCoreset, kernels: Kernels) -> Tensor:
    """Weighted kernel sums, kernels x bins x bins in float64, holding one block at a time."""
    bins, count = len(coreset.slots), len(list(kernels(points[:1], points[:1])))
    upper = points.new_zeros(count, bins, bins, dtype=torch.float64)
    blocks = list(coreset.blocks(block_size(points)))

    def work(run: slice, weights: Tensor, other: Block) -> Tensor:
        matrices = kernels(points[run], points[other.run])
        return weights @ torch.stack([matrix @ other.weights.T for matrix in matrices]).double()

    for block in blocks:
        others = [other for other in blocks if other.span.stop > block.span.start]
        against = partial(work, block.run, block.weights.double())
        for other, sums in zip(
            others, in_threads(against, others, on_cpu=points.is_cpu), strict=True
        ):
            upper[:, block.span, other.span] += sums
    return coreset.unfold(upper)


def block_size(points: Tensor) -> int:
    """Points on a side of a block: one that fits a core's cache, or keeps a GPU busy."""
    return 512 if points.is_cpu else 8192


def centred(gram: Tensor, counts: Integers) -> Tensor:
    """The sums after moving the pooled mean in the kernel's space to the origin."""
    sizes = torch.as_tensor(counts, dtype=gram.dtype, device=gram.device)
    means = gram.sum(-1) / sizes.sum()
    means = means - sizes * (means.sum(-1, keepdim=True) / sizes.sum() / 2)
    shift = means[..., None] * sizes
    return (gram - shift).sub_(shift.mT)


def statistics(gram: Tensor, design: Design, counts: Integers | None = None) -> Floats:
    """nm / (n + m) times the squared MMD, kernels x permutations."""
    contrasts = torch.as_tensor(design.contrasts(counts), device=gram.device)
    matrices = centred(gram, design.counts if counts is None else counts)
    parts = contrasts.split(max(_PRODUCTS_AT_ONCE // matrices.numel(), 256))
    values = in_threads(lambda part: (part @ matrices * part).sum(2), parts, on_cpu=gram.is_cpu)
    return torch.cat(values, 1).cpu().numpy()
