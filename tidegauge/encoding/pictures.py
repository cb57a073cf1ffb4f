"""Images, whether they are kept as arrays, as files or as bytes, at one small size."""

import io
import math
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np
import polars as pl
from numpy.typing import NDArray
from PIL import Image, ImageOps

from tidegauge.detectors.lazy import torch
from tidegauge.errors import InputError, InvalidData

SIDE = 32
SUFFIXES = (".png", ".jpg", ".jpeg", ".bmp", ".gif", ".tif", ".tiff", ".webp")

MOST_PIXELS = 64 * 10**6

_BROKEN = (OSError, ValueError, SyntaxError, Image.DecompressionBombError)
_SMALLEST_SIDE = 8
_MOST_CHANNELS = 4
_BATCH = 32


@dataclass(frozen=True)
class Thumbnails:
    """Rows x channels x height x width, and each row's pixel count: NaN if it has no image."""

    pixels: NDArray[np.float32] | NDArray[np.uint8]
    areas: NDArray[np.float64]


def is_image_array(dtype: pl.DataType) -> bool:
    """Whether cells are height x width, with up to four channels before or after."""
    shape = sorted(dtype.shape) if isinstance(dtype, pl.Array) else []
    channels_fit = len(shape) == 2 or (len(shape) == 3 and shape[0] <= _MOST_CHANNELS)
    return channels_fit and shape[-2] >= _SMALLEST_SIDE


def holds_images(values: pl.Series, *, alone: bool) -> bool:
    """Whether a column is plainly images. Paths count only as the one column of a table."""
    some = values.drop_nulls().head(3).to_list() if values.dtype in (pl.String, pl.Binary) else []
    if values.dtype == pl.Binary:
        return any(_open(cell) for cell in some)
    paths = alone and bool(some) and all(path.lower().endswith(SUFFIXES) for path in some)
    return paths or is_image_array(values.dtype)


def limit_pixels(values: pl.Series, name: str) -> None:
    """Refuse a file that would take gigabytes once it is decoded. Only headers are read."""
    for cell in values.drop_nulls() if values.dtype in (pl.String, pl.Binary) else ():
        try:
            with _header(cell, 4 * SIDE):
                pass
        except Image.DecompressionBombError:
            raise InputError(
                f"{name} has an image of more than {MOST_PIXELS:,} pixels, which is the limit; "
                "shrink it, or ignore the column"
            ) from None
        except _BROKEN:
            continue


def thumbnails(name: str, values: pl.Series) -> Thumbnails:
    """Every cell shrunk to at most ``SIDE`` pixels each way."""
    if values.dtype not in (pl.String, pl.Binary):
        pixels = _as_array(name, values)
        areas = np.full(len(pixels), float(math.prod(pixels.shape[2:])))
        areas[values.is_null().to_numpy()] = np.nan
        if pixels.dtype.kind == "f":
            areas[~np.isfinite(pixels.sum((1, 2, 3)))] = np.nan
        return Thumbnails(_shrunk(pixels), areas)
    with ThreadPoolExecutor(torch.get_num_threads()) as pool:
        small, sizes = zip(*pool.map(_thumbnail, values.to_list()), strict=True)
    return Thumbnails(np.stack(small), np.array(sizes))


def full_size(name: str, values: pl.Series, top: float) -> Iterator[list[Image.Image]]:
    """Batches of readable cells as Pillow images. In an array, ``top`` is white."""
    for start in range(0, len(values), _BATCH):
        cells = values[start : start + _BATCH]
        if values.dtype in (pl.String, pl.Binary):
            yield [_open(cell) or Image.new("L", (SIDE, SIDE)) for cell in cells]
        else:
            pixels = (_as_array(name, cells) * (255 / top)).clip(0, 255).astype(np.uint8)
            channels = [0, 1, 2] if pixels.shape[1] >= 3 else [0, 0, 0]
            yield [Image.fromarray(np.moveaxis(image[channels], 0, -1)) for image in pixels]


def _as_array(name: str, values: pl.Series) -> np.ndarray:
    """Rows x channels x height x width. A flat list is a square, grey or in three channels."""
    if isinstance(values.dtype, pl.Array) and len(values.dtype.shape) > 1:
        pixels = values.to_numpy()
    else:
        blank = values.drop_nulls()[0].to_list() if values.count() else [0]
        try:
            pixels = np.array([cell or blank for cell in values.to_list()], np.float32)
        except (TypeError, ValueError):
            raise InvalidData(
                f"`{name}` holds images of several sizes; store them as files"
            ) from None
    if pixels.ndim == 2:
        channels = 1 if math.isqrt(pixels.shape[1]) ** 2 == pixels.shape[1] else 3
        side = math.isqrt(pixels.shape[1] // channels)
        if channels * side**2 == pixels.shape[1]:
            pixels = pixels.reshape(len(pixels), side, side, channels)
    if pixels.ndim not in (3, 4) or pixels.dtype.kind not in "biuf":
        raise InvalidData(f"`{name}` holds no images; give arrays, paths or the bytes of files")
    if pixels.ndim == 3:
        return pixels[:, None]
    return np.moveaxis(pixels, -1, 1) if pixels.shape[-1] <= _MOST_CHANNELS else pixels


def _shrunk(pixels: np.ndarray) -> np.ndarray:
    size = [min(side, SIDE) for side in pixels.shape[2:]]
    if size == list(pixels.shape[2:]):
        return pixels
    parts = np.array_split(pixels, math.ceil(len(pixels) / _BATCH))
    pool = torch.nn.AdaptiveAvgPool2d((size[0], size[1]))
    return np.concatenate([pool(torch.tensor(part, dtype=torch.float32)).numpy() for part in parts])


def _thumbnail(cell: str | bytes | None) -> tuple[NDArray[np.uint8], float]:
    if not (image := _open(cell, draft=4 * SIDE)):
        return np.zeros((3, SIDE, SIDE), np.uint8), math.nan
    small = image.convert("RGB").resize((SIDE, SIDE), Image.Resampling.BOX)
    return np.moveaxis(np.asarray(small), -1, 0), image.info["area"]


@contextmanager
def _header(cell: str | bytes | None, draft: int | None) -> Iterator[Image.Image]:
    """The image before it is decoded. With ``draft``, a JPEG is to be decoded at a small size."""
    formats = sorted({Image.registered_extensions()[suffix] for suffix in SUFFIXES})
    with Image.open(
        io.BytesIO(cell) if isinstance(cell, bytes) else cell or "", "r", formats
    ) as file:
        file.info["area"] = file.width * file.height
        is_large = file.info["area"] > MOST_PIXELS
        file.draft(None, (side, side) if (side := draft or 1024 * is_large) else None)
        if file.width * file.height > MOST_PIXELS:
            raise Image.DecompressionBombError
        yield file


def _open(cell: str | bytes | None, draft: int | None = None) -> Image.Image | None:
    """The image, upright, or None if it is missing or broken."""
    try:
        with _header(cell, draft) as file:
            area, image = file.info["area"], ImageOps.exif_transpose(file)
    except _BROKEN:
        return None
    if image.mode.startswith("I;16"):  # Converting would clip it at 255.
        image = Image.fromarray((np.asarray(image) >> 8).astype(np.uint8))
    image.info["area"] = area
    return image
