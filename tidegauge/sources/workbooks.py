"""Measure a workbook before it is read, since its reader holds each sheet as one dense grid."""

import io
import re
from collections import Counter
from collections.abc import Iterator
from pathlib import Path
from zipfile import ZipFile, ZipInfo, is_zipfile

from tidegauge.sources.limits import TEXT_BYTES, limit_bytes, limit_grid

_FILLED_CELL = re.compile(rb' r="([A-Z]{1,7})(\d{1,10})"(?:[^<>]*[^<>/])?><(?:\w+:)?(?:v|f|is)\b')
_SHARED_CELL = re.compile(rb' t="s"[^<>]*><(?:\w+:)?v>(\d{1,10})<')
_SHARED_TEXT = re.compile(rb"<(?:\w+:)?si\b")
_ODS_TAG = re.compile(rb"<table:(table|table-row|(?:covered-)?table-cell)([\s/][^<>]*)?>")
_ODS_REPEATS = re.compile(rb'-repeated="(\d{1,18})"')
_BLOCK = 2**24


def limit_workbook(content: Path | bytes, name: str) -> None:
    """Refuse a workbook that would be too large in memory. An old .xls file is always small."""
    source = content if isinstance(content, Path) else io.BytesIO(content)
    if not is_zipfile(source):
        return
    with ZipFile(source) as archive:
        members = archive.infolist()
        stored, size = sum(m.compress_size for m in members), sum(m.file_size for m in members)
        limit_bytes(size, stored, name, free=TEXT_BYTES)
        cells, uses, lengths = 0, Counter[bytes](), []
        for member in members:
            if member.filename == "content.xml":
                cells += _ods_cells(_blocks(archive, member))
            elif member.filename.lower().endswith("sharedstrings.xml"):
                lengths = [len(text) for text in _SHARED_TEXT.split(archive.read(member))[1:]]
            elif member.filename.endswith(".xml"):
                cells += _xlsx_cells(_blocks(archive, member), uses)
    limit_grid(cells, size, name)
    shared = sum(n * lengths[int(k)] for k, n in uses.items() if int(k) < len(lengths))
    limit_bytes(shared, stored, name)  # The reader copies a shared text into each of its cells.


def _blocks(archive: ZipFile, member: ZipInfo) -> Iterator[bytes]:
    """The member in pieces, each of which ends before a closing tag."""
    rest = b""
    with archive.open(member) as stream:
        while block := stream.read(_BLOCK):
            block, _, rest = (rest + block).rpartition(b"</")
            yield block + b"</"


def _xlsx_cells(blocks: Iterator[bytes], uses: Counter[bytes]) -> int:
    """The cells from A1 to the last that is filled. ``uses`` counts each shared text."""
    width = height = 0
    for block in blocks:
        uses.update(_SHARED_CELL.findall(block))
        if found := _FILLED_CELL.findall(block):
            columns, rows = (set(each) for each in zip(*found, strict=True))
            width, height = max(width, *map(_number, columns)), max(height, *map(int, rows))
    return width * height


def _number(letters: bytes) -> int:
    """A column's number.

    >>> _number(b"XFD")
    16384
    """
    return sum((letter - ord("A") + 1) * 26**k for k, letter in enumerate(reversed(letters)))


def _ods_cells(blocks: Iterator[bytes]) -> int:
    """Count the cells of an .ods file as for .xlsx, allowing for repeated rows and cells."""
    cells = width = height = row = column = 0
    for block in blocks:
        for tag, attributes in _ODS_TAG.findall(block):
            repeats = int(found[1]) if (found := _ODS_REPEATS.search(attributes)) else 1
            if tag == b"table":
                cells, width, height, row = cells + width * height, 0, 0, 0
            elif tag == b"table-row":
                row, column = row + repeats, 0
            else:
                column += repeats
                if b"office:value-type" in attributes:
                    width, height = max(width, column), row
    return cells + width * height
