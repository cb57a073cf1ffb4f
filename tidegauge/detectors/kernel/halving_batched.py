"""One round of kernel thinning on a GPU: torch forms the kernel matrices, a batch at a time.

Triton halves them. Where it cannot, they are copied to the host and halved by ``halving.halve``.
"""

import logging
import threading

import numpy as np
import torch
from torch import Tensor

from tidegauge.detectors.design import Float32Array, Integers
from tidegauge.detectors.devices import describe_error
from tidegauge.detectors.evidence import Details
from tidegauge.detectors.kernel.gaussian import Gaussian
from tidegauge.detectors.kernel.halving import halve
from tidegauge.detectors.simd import WIDTH, scratch

_BATCH_VALUES = 2**26

Batch = tuple[Tensor, Tensor, int, Tensor, Tensor]
"""The arguments of ``halving_cuda.halve_batch`` and of ``_halve_on_host``."""

_lock = threading.Lock()
_triton_failures: dict[torch.device, str | None] = {}
"""Why Triton is not used on each device that it was tried on, or None if it is."""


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
    for chunk, number in zip(plan.split(batch, dim=1), numbers.split(batch), strict=True):
        start, count, first = chunk
        members = rows[(start[:, None] + places).clamp_(max=len(rows) - 1)]
        points = kernel.transform(pooled[members])
        matrices = kernel.matrices(points, points)
        matrix = sum(matrices, next(matrices))
        keep, error = _halve_batch((matrix, 2 * count, kernel.scales, draws, first + number))
        kept[torch.where(keep, first[:, None] + keep.cumsum(1) - 1, total)] = members
        errors.append(error)
    return kept[:total], torch.cat(errors)


def halving_details(device: torch.device) -> Details:
    """What did the halving that ``halve_groups`` has just run on ``device``."""
    if reason := _triton_failures[device]:
        return {"halving": "numba", "halving_device": "cpu", "triton_fallback": reason}
    return {"halving": "triton", "halving_device": str(device)}


def _halve_batch(batch: Batch) -> tuple[Tensor, Tensor]:
    """In Triton, once it has agreed with the host on a small batch, and until it first fails."""
    device = batch[0].device
    with _lock:  # Launches do not wait for the GPU, so this is held for long only to compile.
        try:
            if device not in _triton_failures:
                if _triton_agrees(device):
                    _triton_failures[device] = None
                else:
                    _give_up(device, "Triton and the CPU disagree on a trial halving")
            if not _triton_failures[device]:
                return _halve_in_triton(batch)
        except torch.OutOfMemoryError:  # No fault of Triton's, so it is not held against it.
            raise
        except Exception as error:  # From an import, a C compiler, ptxas or the driver.
            _give_up(device, f"Triton cannot run ({describe_error(error)})")
    return _halve_on_host(*batch)


def _give_up(device: torch.device, cause: str) -> None:
    _triton_failures[device] = reason = (
        f"{cause}; it needs the version that torch asks for, a C compiler, Python's headers, "
        "libcuda.so.1 and a writable TRITON_CACHE_DIR"
    )
    logging.getLogger("tidegauge").warning("Halving on the CPU, which is slower: %s", reason)


def _triton_agrees(device: torch.device) -> bool:
    rng, sizes = np.random.default_rng(0), np.array([2, 10, 34, 64])
    points = rng.normal(size=(len(sizes), sizes.max(), 3))
    distances = np.square(points[:, :, None] - points[:, None]).sum(-1)
    # Sums of multiples of 2^-10 are exact in any order, so rounding cannot change a swap.
    matrices = (np.round(np.exp(-distances / 4) * 1024) / 1024).astype(np.float32)
    draws = sizes // 2 + 1
    uniforms, firsts = rng.random(draws.sum(), dtype=np.float32), np.cumsum(draws) - draws
    k, n, u, at = (torch.as_tensor(a, device=device) for a in (matrices, sizes, uniforms, firsts))
    keep, errors = _halve_in_triton((k, n, 1, u, at))
    expected_keep, expected_errors = _halve_on_host(k, n, 1, u, at)
    return torch.equal(keep, expected_keep) and torch.allclose(errors, expected_errors, atol=1e-3)


def _halve_in_triton(batch: Batch) -> tuple[Tensor, Tensor]:
    from tidegauge.detectors.kernel.halving_cuda import halve_batch

    return halve_batch(*batch)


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
