"""Choosing the device, and saying clearly when it cannot do the job."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch

from tidegauge.errors import DeviceError

Device = str | torch.device


def resolve_device(device: Device) -> torch.device:
    """``"auto"`` is CUDA when present. Asking for CUDA without it is an error."""
    if device == "auto":
        return torch.device("cuda" if torch.cuda.is_available() else "cpu")
    kind, _, index = str(device).partition(":")
    if kind not in {"cpu", "cuda"} or not (index or "0").isdigit():
        raise DeviceError(f"device is {str(device)!r}; use 'auto', 'cpu', 'cuda' or 'cuda:N'")
    if kind == "cuda" and int(index or 0) >= torch.cuda.device_count():
        raise DeviceError(
            f"device is {str(device)!r} but torch sees {torch.cuda.device_count()} CUDA devices; "
            "use 'auto' or 'cpu', or run on a GPU with a CUDA build of torch"
        )
    return torch.device(device)


@contextmanager
def explain_out_of_memory() -> Iterator[None]:
    """Turn torch's out-of-memory error into one with a remedy. Works as a decorator too."""
    try:
        yield
    except torch.OutOfMemoryError as error:
        raise DeviceError(
            "the GPU ran out of memory; free it, use fewer rows or columns, or set device to 'cpu'"
        ) from error
