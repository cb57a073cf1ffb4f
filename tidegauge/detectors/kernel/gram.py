"""The bins x bins matrix of kernel sums, and from it the statistic of every permutation."""

from collections.abc import Callable, Iterable, Iterator
from functools import partial
from typing import NamedTuple, Self

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Design, Floats, Integers
from tidegauge.detectors.kernel import tiles
from tidegauge.detectors.kernel.gaussian import Gaussian, rows_in_memory, take
from tidegauge.detectors.simd import WIDTH
from tidegauge.detectors.threads import in_threads, iter_in_threads

Kernels = Callable[[Tensor, Tensor], Iterable[Tensor]]
"""From two sets of points, the matrix of each of several kernels."""

_ROWS_GATHERED = 2048
_STRIP_VALUES = 2**16
_STRIP_POINTS = (64, 512)
_PRODUCTS_AT_ONCE = 2**24


class Block(NamedTuple):
    """A run of points, the span of slots it touches, and a slots x points matrix of weights."""

    run: slice
    span: slice
    weights: Tensor


class Coreset:
    """Weighted rows that stand for the bins of a design, sorted into ``slots``.

    ``rows`` are positions in the pooled rows, on their device. A bin's ``noise`` is the expected
    squared distance, in the kernel's space, between its weighted sum and the sum of all its rows.

    The slots are the bins in a random order, because rounding depends on where a bin stands. In the
    design's order it would tell the windows apart, and decide the test on heavily tied data.
    """

    def __init__(
        self, rows: Tensor, bins: Integers, weights: Floats, noise: Floats, rng: np.random.Generator
    ) -> None:
        self.noise, self.slots = noise, rng.permutation(len(noise))
        keys = self.slots[bins].astype(np.min_scalar_type(len(noise)))
        order = np.argsort(keys, kind="stable")
        self.rows, self.weights = take(rows, order), weights[order].astype(np.float32)
        self.offsets = np.append(0, np.cumsum(np.bincount(keys, minlength=len(noise))))

    @classmethod
    def whole(cls, pooled: Tensor, design: Design, rng: np.random.Generator) -> Self:
        """Every row standing for itself."""
        rows = torch.as_tensor(design.rows, device=pooled.device)
        return cls(rows, design.row_bins, np.ones(len(rows)), np.zeros(design.bins), rng)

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

    def sums(self, pooled: Tensor, work: Callable[[Tensor, Tensor], Tensor], width: int) -> Tensor:
        """Slots x ``width`` sums in float64, which ``work`` gives from some rows and weights."""
        side = block_size(pooled)
        blocks = list(self.blocks(np.clip(side**2 // max(width, pooled.shape[1]), 64, 4 * side)))

        def sum_block(block: Block) -> Tensor:
            return work(pooled.index_select(0, self.rows[block.run]), block.weights)

        sums = torch.zeros(len(self.slots), width, dtype=torch.float64, device=pooled.device)
        parts = iter_in_threads(sum_block, blocks, on_cpu=pooled.is_cpu)
        for block, part in zip(blocks, parts, strict=True):
            sums[block.span] += part
        return sums

    def unfold(self, upper: Tensor) -> Tensor:
        """Whole matrices in the design's order, from their upper triangles in this one."""
        slots = torch.as_tensor(self.slots, device=upper.device)
        return upper[:, torch.minimum(slots[:, None], slots), torch.maximum(slots[:, None], slots)]


def gaussian_gram(pooled: Tensor, coreset: Coreset, kernel: Gaussian) -> Tensor:
    """``blocked_gram`` for Gaussian kernels, which have compiled code on the CPU."""
    if not pooled.is_cpu:
        return blocked_gram(kernel.transform(pooled[coreset.rows]), coreset, kernel.matrices)
    rows, weights, offsets = coreset.rows.numpy(), coreset.weights, coreset.offsets
    size, columns, bins = len(rows), pooled.shape[1], len(coreset.slots)
    points, stretch = tiles.scratch(size + tiles.HEIGHT, columns + 1), np.float32(kernel.stretch)
    for first in range(0, size, _ROWS_GATHERED):
        held, places = rows_in_memory(pooled, rows[first : first + _ROWS_GATHERED])
        tiles.gather(held, places, len(places), kernel.centre.numpy(), stretch, points[first:])
    width = int(np.clip(_STRIP_VALUES // columns // 64 * 64, *_STRIP_POINTS))

    def strip_sums(first: int) -> Floats:
        """Scales x the slots up to a strip's last x the slots that the strip touches."""
        last = min(first + width, size)
        low, high = np.searchsorted(offsets, [first, last - 1], side="right")
        edges = np.clip(offsets[low - 1 : high + 1], first, last) - first
        panels = tiles.scratch(-(-(last - first) // WIDTH), columns + 1, WIDTH)
        tiles.pack(points, first, last - first, panels)
        sums = np.zeros((kernel.scales, high, len(edges) - 1))
        buffers = tiles.scratch(kernel.scales, len(panels) * WIDTH), tiles.scratch(tiles.RUN, WIDTH)
        tiles.add_strip(points, weights, offsets, panels, weights[first:], edges, *buffers, sums)
        return sums

    upper = np.zeros((kernel.scales, bins, bins))
    # The longest strips go first, and all are added in one order whatever the threads.
    for sums in iter_in_threads(strip_sums, range(0, size, width)[::-1]):
        _, high, span = sums.shape
        upper[:, :high, high - span : high] += sums
    return coreset.unfold(torch.from_numpy(upper))


def blocked_gram(points: Tensor, coreset: Coreset, kernels: Kernels) -> Tensor:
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
        parts = in_threads(against, others, on_cpu=points.is_cpu)
        for other, sums in zip(others, parts, strict=True):
            upper[:, block.span, other.span] += sums
    return coreset.unfold(upper)


def block_size(points: Tensor) -> int:
    """Points on a side of a block: one that fits a core's cache, or keeps a GPU busy."""
    return 512 if points.is_cpu else 8192


def statistics(gram: Tensor, design: Design) -> Floats:
    """nm / (n + m) times the squared MMD, kernels x permutations.

    The MMD is the distance between the windows' mean embeddings (Gretton et al. 2012, Lemma 4).
    Permuting bins of ``gram``, not rows, is from Domingo-Enrich, Dwivedi and Mackey (2023).
    """
    contrasts = torch.as_tensor(design.contrasts(), device=gram.device)
    sizes = gram.new_tensor(design.counts)
    # Move the pooled mean in the kernel's space to the origin.
    means = gram.sum(-1) / sizes.sum()
    shift = (means - sizes * (means.sum(-1, keepdim=True) / sizes.sum() / 2))[..., None] * sizes
    matrices = (gram - shift).sub_(shift.mT)
    parts = contrasts.split(max(_PRODUCTS_AT_ONCE // matrices.numel(), 256))
    values = in_threads(lambda part: (part @ matrices * part).sum(2), parts, on_cpu=gram.is_cpu)
    return torch.cat(values, 1).cpu().numpy()
