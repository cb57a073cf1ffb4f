"""List the files at a path, on this machine or in an S3-compatible store.

A location is a whole path with forward slashes, or an ``s3://`` URL.
"""

import glob
import os
import re
import time
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path, PurePosixPath
from typing import Any

from tidegauge.config.source import Storage
from tidegauge.sources.failures import FORBIDDEN
from tidegauge.sources.s3 import S3
from tidegauge.sources.storage import File

# S3 dates an object to the second, so a younger one may yet be replaced under the same date.
_SETTLED_SECONDS = 2


class Disk:
    """This machine's files. ``root`` is the fixed part of the path, and ``pattern`` the rest."""

    s3 = None

    def __init__(self, path: str, folder: Path) -> None:
        given = Path(path).expanduser()
        root, self.pattern = (given, "") if (folder / given).exists() else _split(given.as_posix())
        whole = (folder / root).absolute()
        self.root = (whole.resolve() if whole.is_dir() else whole).as_posix()

    def files(self) -> list[File]:
        """The file, or all in the folder or glob, in order of name. Hidden ones are listed too."""
        root = Path(self.root)
        if root.exists() and not root.is_dir():
            return [_local_file(self.root, "")]
        if not self.pattern:
            return self.below(self.root)
        matches = glob.glob(self.pattern, root_dir=root, recursive=True)  # noqa: PTH207
        return _local_files({path for m in matches for path in _walk(root / m)}, root)

    def below(self, folder: str) -> list[File]:
        """All the files in a folder, at any depth."""
        return _local_files(_walk(Path(folder)), Path(folder))

    def holding(self, child: str, folders: Iterable[str]) -> list[str]:
        """Those of the folders that have a folder of that name."""
        return [folder for folder in folders if os.path.isdir(f"{folder}/{child}")]  # noqa: PTH112


class Bucket:
    """The objects of an S3-compatible store, with the methods of ``Disk``."""

    def __init__(self, path: str, storage: Storage) -> None:
        self.s3 = S3(storage)
        root, self.pattern = _split(path) if re.search(r"[*?\[]", path) else (path, "")
        self.root = root.rstrip("/")
        self._listed: dict[str, list[File]] = {}

    def files(self) -> list[File]:
        from fsspec.utils import glob_translate

        if pattern := self.pattern.rstrip("/"):
            wanted = re.compile(f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}")
            return [file for file in self.below(self.root) if wanted.match(str(file.inside))]
        if (info := self.s3.arrow.get_file_info(self.root.removeprefix("s3://"))).is_file:
            return [self._file(info, "")]
        return self.below(self.root)

    def below(self, folder: str) -> list[File]:
        if folder not in self._listed:
            start = len(folder.removeprefix("s3://")) + 1
            infos = sorted(self._list(folder), key=lambda info: info.path.split("/"))
            self._listed[folder] = [self._file(i, i.path[start:]) for i in infos if i.is_file]
        return self._listed[folder]

    def holding(self, child: str, folders: Iterable[str]) -> list[str]:
        """Folders within a listing of the root cost no request."""
        listed, found = self._listed.get(self.root), []
        known = {f.location.rpartition(f"/{child}/")[0] for f in listed or ()}
        for folder in folders:
            if listed is not None and f"{folder}/".startswith(f"{self.root}/"):
                found += [folder] * (folder in known)
                continue
            try:
                found += [folder] * bool(self._list(f"{folder}/{child}", recursive=False))
            except OSError as error:
                if not re.search(FORBIDDEN, str(error)):  # A policy may allow only the root.
                    raise
        return found

    def _file(self, info: Any, inside: str) -> File:
        is_settled = info.mtime_ns / 1e9 < time.time() - _SETTLED_SECONDS
        version, s3 = f"{info.size} {info.mtime_ns}" if is_settled else None, self.s3
        return File(
            f"s3://{info.path}", PurePosixPath(inside), s3.arrow, s3.polars, version, info.size
        )

    def _list(self, folder: str, *, recursive: bool = True) -> list[Any]:
        from pyarrow.fs import FileSelector

        key = folder.removeprefix("s3://")
        return self.s3.arrow.get_file_info(FileSelector(key, True, recursive))


Place = Disk | Bucket


def locate(path: str, folder: Path, storage: Storage) -> Place:
    """Where a path leads, if a relative one starts at ``folder``."""
    if path.startswith("s3://"):
        return Bucket(path, storage)
    if "://" in path:
        raise ValueError("only local paths and s3:// are supported; read it with a function source")
    return Disk(path, folder)


def _split(path: str) -> tuple[Any, str]:
    """The fixed folders at the start of a glob, and the rest."""
    fixed = re.split(r"[*?\[]", path)[0]
    cut = fixed.rfind("/") + 1
    return path[:cut], path[cut:]


def _walk(top: Path) -> list[str]:
    """A file, or all in a folder. Paths are text, since a long history has many of them."""
    if top.is_file():
        return [top.as_posix()]
    walk = os.walk(top, followlinks=True)
    return [f"{at}/{name}".replace(os.sep, "/") for at, _, names in walk for name in names]


def _local_files(paths: Iterable[str], root: Path) -> list[File]:
    start = len(root.as_posix().rstrip("/")) + 1
    return [_local_file(path, path[start:]) for path in sorted(paths, key=lambda p: p.split("/"))]


def _local_file(path: str, inside: str) -> File:
    """A copy can keep the time of the last write, but not that of the last change."""
    version, size = None, 0
    with suppress(OSError):
        status = os.stat(path)  # noqa: PTH116
        version, size = (
            f"{status.st_mtime_ns} {status.st_ctime_ns} {status.st_size}",
            status.st_size,
        )
    return File(path, PurePosixPath(inside), version=version, size=size)
