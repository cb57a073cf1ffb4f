"""Choosing the device, and saying clearly when it cannot do the job.

``torch.cuda.is_available`` only counts devices. It is also true of a card that this build of torch
has no kernels for, or that has no room for another process, so CUDA is tried before it is trusted.
"""

from __future__ import annotations

import logging
import math
import os
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from time import monotonic
from typing import TypeAlias

import numpy as np

from tidegauge.detectors.lazy import torch
from tidegauge.errors import DeviceError

Device: TypeAlias = "str | torch.device"

_RETRY_SECONDS = 60
# Only the message tells these apart: a context that does not fit raises no OutOfMemoryError.
_BUSY = ("out of memory", "busy or unavailable", "_ALLOC_FAILED", "CUBLAS_STATUS_NOT_INITIALIZED")


@dataclass(frozen=True)
class Choice:
    """A device, and the reason if ``"auto"`` did not choose CUDA."""

    device: torch.device
    fallback: str | None = None

    @property
    def details(self) -> dict[str, str]:
        """What to add to the details of a test that ran here."""
        return {"cuda_fallback": self.fallback} if self.fallback else {}


@dataclass
class _Failure:
    reason: str
    expires: float = math.inf
    logged: bool = False


_lock = threading.Lock()
_probed: dict[tuple[int, int], _Failure | None] = {}
"""By process and card, since a fork inherits this but cannot use its parent's CUDA."""


def choose_device(device: Device) -> Choice:
    """``"auto"`` is CUDA when it works. Asking for CUDA that is missing or fails is an error.

    Examples
    --------
    >>> choose_device("cpu")
    Choice(device=device(type='cpu'), fallback=None)
    """
    if device == "auto":
        chosen = torch.device("cuda" if torch.cuda.is_available() else "cpu")
    else:
        chosen = _parse(device)
    if chosen.type == "cpu":
        return Choice(chosen)
    with _lock:
        failure = _known_failure(chosen)
        if failure is None:
            return Choice(chosen)
        if device != "auto":
            raise DeviceError(
                f"device is {str(device)!r} but {failure.reason}, or set device to 'auto' or 'cpu'"
            )
        if not failure.logged:
            failure.logged = True
            logging.getLogger("tidegauge").warning(
                "Running on the CPU because %s, or set device to 'cpu'", failure.reason
            )
    return Choice(torch.device("cpu"), failure.reason)


def resolve_device(device: Device) -> torch.device:
    """The device of ``choose_device``, for callers that have no details to record."""
    return choose_device(device).device


def describe_error(error: Exception) -> str:
    """An error's type and first line. CUDA's go on with advice on debugging."""
    first_line = str(error).strip().partition("\n")[0]
    return f"{type(error).__name__}: {first_line[:200]}"


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn torch's out-of-memory error into one with a remedy. Works as a decorator too."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceError(
            "the GPU ran out of memory; free it, use fewer rows or columns, or set device to 'cpu'"
        ) from error


def _parse(device: Device) -> torch.device:
    kind, _, index = str(device).partition(":")
    if kind not in {"cpu", "cuda"} or not (index or "0").isdigit():
        raise DeviceError(f"device is {str(device)!r}; use 'auto', 'cpu', 'cuda' or 'cuda:N'")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise DeviceError(
            f"device is {str(device)!r} but torch sees {torch.cuda.device_count()} CUDA devices; "
            "use 'auto' or 'cpu', or run on a GPU with a CUDA build of torch"
        )
    return torch.device(device)


def _known_failure(device: torch.device) -> _Failure | None:
    """Probe a card once. Only a busy one is tried again, as a worker may outlive the cause."""
    current = torch.cuda.current_device() if torch.cuda.is_initialized() else 0
    index = current if device.index is None else device.index
    key = os.getpid(), index
    known = _probed.get(key)
    if key not in _probed or (known and known.expires <= monotonic()):
        _probed[key] = _probe(torch.device("cuda", index))
    return _probed[key]


def _probe(device: torch.device) -> _Failure | None:
    expected = _compute(torch.device("cpu"))
    try:
        found = _compute(device)
    except Exception as error:  # Torch raises RuntimeError, AssertionError, OSError and its own.
        cause = describe_error(error)
        if any(sign in str(error) for sign in _BUSY):
            reason = f"{device} is full or busy ({cause}); free it"
            return _Failure(reason, expires=monotonic() + _RETRY_SECONDS)
        return _Failure(
            f"{device} failed a trial computation ({cause}); install a build of torch that "
            "supports this card and its driver"
        )
    if not np.allclose(found, expected, rtol=1e-4, atol=0):
        return _Failure(
            f"{device} and the CPU disagree on a trial computation; check the card and its driver"
        )
    return None


def _compute(device: torch.device) -> np.ndarray:
    """Kernel sums in miniature, which need a context, cuBLAS and torch's own kernels."""
    # Products of such small integers are exact even if the caller allows TF32 or half precision.
    values = np.random.default_rng(0).integers(-1, 2, size=(64, 64)).astype(np.float32)
    rows = torch.from_numpy(values).to(device)
    return ((rows @ rows.T).float() / 16).exp2().double().sum(1).cpu().numpy()
