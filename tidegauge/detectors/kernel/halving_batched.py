"""One round of kernel thinning on a GPU: torch forms the kernel matrices, a batch at a time."""

import os
import shutil
from functools import cache
from importlib.util import find_spec
from pathlib import Path
from sysconfig import get_path

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Float32Array, Integers
from tidegauge.detectors.kernel.gaussian import Gaussian
from tidegauge.detectors.kernel.halving import halve
from tidegauge.detectors.kernel.simd import WIDTH
from tidegauge.detectors.kernel.tiles import scratch

_BATCH_VALUES = 2**26


def halve_groups(
    pooled: Tensor,
    kernel: Gaussian,
    rows: Tensor,
    starts: Integers,
    pairs: Integers,
    uniforms: Float32Array,
) -> tuple[Tensor, Tensor]:
    """The same as ``halving.halve_groups``, on any device and reading nothing back from it."""
    device, total, width = pooled.device, int(pairs.sum()), 2 * int(pairs.max())
    plan = torch.as_tensor(np.stack([starts, pairs, np.cumsum(pairs) - pairs]), device=device)
    draws = torch.as_tensor(uniforms, device=device)
    places, numbers = torch.arange(width, device=device), torch.arange(len(pairs), device=device)
    # Dropped rows are written to a spare last slot, since selecting by mask would wait for the GPU.
    kept, errors = rows.new_empty(total + 1), []
    batch = max(_BATCH_VALUES // (width * max(width, pooled.shape[1])), 1)
    innermost = _halve_on_host
    if pooled.is_cuda and has_triton():
        from tidegauge.detectors.kernel.halving_cuda import halve_batch as innermost
    for chunk, number in zip(plan.split(batch, dim=1), numbers.split(batch), strict=True):
        start, count, first = chunk
        members = rows[(start[:, None] + places).clamp_(max=len(rows) - 1)]
        points = kernel.transform(pooled[members])
        matrices = kernel.matrices(points, points)
        matrix = sum(matrices, next(matrices))
        keep, error = innermost(matrix, 2 * count, kernel.scales, draws, first + number)
        kept[torch.where(keep, first[:, None] + keep.cumsum(1) - 1, total)] = members
        errors.append(error)
    return kept[:total], torch.cat(errors)


@cache
def has_triton() -> bool:
    """Triton comes with CUDA builds of torch for Linux, and builds its launcher from C."""
    compilers = (os.environ.get("CC", "gcc"), "clang")
    can_build = any(map(shutil.which, compilers)) and Path(get_path("include"), "Python.h").exists()
    return can_build and find_spec("triton") is not None


def _halve_on_host(
    matrices: Tensor, sizes: Tensor, diagonal: int, uniforms: Tensor, first_uniforms: Tensor
) -> tuple[Tensor, Tensor]:
    """Which points each matrix keeps, and its s'Ks."""
    padded = torch.nn.functional.pad(matrices, (0, WIDTH)).cpu().numpy()
    keep = np.zeros(matrices.shape[:2], dtype=np.bool_)
    state, draws = scratch(3, padded.shape[2]), uniforms.cpu().numpy()
    groups = zip(padded, sizes.tolist(), first_uniforms.tolist(), keep, strict=True)
    errors = [halve(k, size, diagonal, draws[at:], state, marks) for k, size, at, marks in groups]
    return torch.as_tensor(keep, device=matrices.device), matrices.new_tensor(errors)
