"""The content of one file, on this machine or in an S3-compatible store."""

import codecs
import io
import mmap
import re
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path, PurePosixPath
from posixpath import splitext
from typing import Any
from urllib.parse import unquote

from tidegauge.sources.compression import CODECS, COMPRESSED, decompressed

# A smaller file is parsed once and held. A larger one is scanned, so only its windows are held.
HELD_BYTES = 2**27
_TAIL_BYTES = 2**16
_HIDDEN = re.compile(r"\.|~\$|_[^=]*$|.*_\$folder\$$")
_ENCODINGS = ("utf-8", "utf-8-sig", "utf-16", "cp1252")


@dataclass(frozen=True)
class File:
    """One file. ``inside`` is its path below the folder or the fixed part of the glob.

    ``store`` is Arrow's file system for a remote one, and ``options`` the keywords to scan it with.
    ``version`` changes whenever the content does, and is None where that is not sure.
    """

    location: str
    inside: PurePosixPath
    store: Any = None
    options: dict[str, Any] = field(default_factory=dict, repr=False)
    version: str | None = None
    size: int = 0

    @cached_property
    def suffix(self) -> str:
        """The extension that tells the format, in lower case."""
        stem, last = splitext(self.location.lower())  # pathlib is slow on many thousands.
        return splitext(stem)[1] if last in CODECS else last

    @property
    def is_hidden(self) -> bool:
        """Whether it is a writer's marker, checksum, lock or unfinished work."""
        return any(map(_HIDDEN.match, self.inside.parts))

    @cached_property
    def partitions(self) -> dict[str, str | None]:
        """The ``key=value`` folders that it lies in."""
        pairs = (part.split("=", 1) for part in self.inside.parts[:-1] if "=" in part)
        nulls = ("", "__HIVE_DEFAULT_PARTITION__")
        return {unquote(key): None if value in nulls else unquote(value) for key, value in pairs}

    def content(self) -> Path | bytes:
        """The path of a plain local file, or else its bytes, fetched and decompressed."""
        codec = CODECS.get(PurePosixPath(self.location.lower()).suffix)
        if not self.store and not codec:
            local = Path(self.location)
            return local if local.is_file() else local.read_bytes()  # A pipe can be read only once.
        from pyarrow.fs import LocalFileSystem

        store, path = self.store or LocalFileSystem(), self.location.removeprefix("s3://")
        with store.open_input_stream(path, compression=None) as stream:
            content = stream.read()
        return (
            decompressed(content, codec, self.inside.name or Path(path).name) if codec else content
        )

    def tail(self) -> bytes:
        """The last bytes of the file as it is stored."""
        from pyarrow.fs import LocalFileSystem

        store, path = self.store or LocalFileSystem(), self.location.removeprefix("s3://")
        with store.open_input_file(path) as stream:
            stream.seek(max(stream.size() - _TAIL_BYTES, 0))
            return stream.read()

    def utf8(self, encoding: str | None) -> Path | bytes:
        import chardet

        content = self.content()
        if COMPRESSED.match(buffer_of(content)[:8]):  # Polars would expand it without a limit.
            raise ValueError("it is compressed; unpack it, or end its name in .gz, .bz2 or .zst")
        encoding = encoding or chardet.detect(
            buffer_of(content)[:HELD_BYTES], max_bytes=HELD_BYTES, include_encodings=_ENCODINGS
        ).get("encoding")
        if not encoding:
            raise ValueError(
                "it is not UTF-8, UTF-16 or Windows-1252 text; check its extension, or set encoding"
            )
        if codecs.lookup(encoding).name.startswith("utf-8"):
            return content
        return str(buffer_of(content), encoding).encode()


def buffer_of(content: Path | bytes) -> bytes | mmap.mmap:
    """The bytes of a content. A file is mapped, so only the parts that are used are read."""
    if isinstance(content, bytes):
        return content
    with content.open("rb") as stream:
        return stream.read(1) and mmap.mmap(stream.fileno(), 0, access=mmap.ACCESS_READ)


def lines_of(text: Path | bytes) -> io.TextIOWrapper:
    """The lines of UTF-8 text, with the line ends that they have."""
    stream = io.BytesIO(text) if isinstance(text, bytes) else text.open("rb")
    return io.TextIOWrapper(stream, "utf-8-sig", "ignore", newline="")
