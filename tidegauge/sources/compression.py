"""Decompressing a text file, with a limit on how far it may expand."""

import io
import re

from tidegauge.sources.limits import LOG_BYTES, LOG_CELLS, TEXT_BYTES, limit_bytes, most_bytes

CODECS = {".gz": "gzip", ".bz2": "bz2", ".zst": "zstd"}
COMPRESSED = re.compile(rb"\x1f\x8b|\x28\xb5\x2f\xfd|BZh\d1AY|\xfd7zXZ|PK\x03\x04")
_STRETCH = 2**27
_NOT_MARKS = bytes(set(range(256)) - set(b",;|\t\r\n{["))  # Each mark may start a cell.


def decompressed(packed: bytes, codec: str, name: str) -> bytes:
    """Decompress in chunks and limit each, so a large file cannot hide gigabytes at its end."""
    import pyarrow as pa

    source, text = pa.BufferReader(packed), io.BytesIO()
    step, start = min(most_bytes(len(packed), LOG_BYTES) + 1, _STRETCH), 0
    with pa.CompressedInputStream(source, codec) as stream:
        while text.write(stream.read_buffer(step)) == step:
            limit_bytes(step, source.tell() - start, name, free=LOG_BYTES)
            start = source.tell()
    content = text.getvalue()
    is_log = len(content) <= LOG_BYTES and len(content.translate(None, _NOT_MARKS)) <= LOG_CELLS
    limit_bytes(len(content), len(packed), name, free=LOG_BYTES if is_log else TEXT_BYTES)
    return content
