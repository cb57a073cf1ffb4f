"""List the files at a path, on this machine or in an S3-compatible store."""

import glob
import os
import re
from pathlib import Path, PurePosixPath
from typing import Any

from tidegauge.config.source import Storage
from tidegauge.sources.storage import File


def list_files(path: str, folder: Path, storage: Storage) -> list[File]:
    """The file, or all in the folder or glob, in order of name. Hidden ones are listed too."""
    if path.startswith("s3://"):
        return _list_objects(path.removeprefix("s3://").rstrip("/"), storage)
    if "://" in path:
        raise ValueError("only local paths and s3:// are supported; read it with a function source")
    whole = folder / Path(path).expanduser()
    if whole.exists() and not whole.is_dir():
        return [File(str(whole), PurePosixPath())]
    root, pattern = (whole, "") if whole.is_dir() else _split(Path(path).expanduser().as_posix())
    root = folder / root
    matches = [root / m for m in glob.glob(pattern, root_dir=root, recursive=True)]  # noqa: PTH207
    found = {match for match in matches if match.is_file()}
    for top in matches if pattern else [root]:
        found.update(
            Path(at, name) for at, _, names in os.walk(top, followlinks=True) for name in names
        )
    return [File(str(f), PurePosixPath(f.relative_to(root).as_posix())) for f in sorted(found)]


def storage_options(storage: Storage) -> dict[str, str]:
    """The store's settings as Polars and deltalake take them."""
    options = {f"aws_{key}": value for key, value in _revealed(storage).items()}
    if _endpoint(storage).startswith("http://"):
        options["aws_allow_http"] = "true"
    return options


def _revealed(storage: Storage) -> dict[str, str]:
    return {
        key: value if isinstance(value, str) else value.get_secret_value()
        for key, value in storage
        if value
    }


def _endpoint(storage: Storage) -> str:
    return storage.endpoint_url or os.environ.get("AWS_ENDPOINT_URL", "")


def _split(path: str) -> tuple[Any, str]:
    """The fixed folders at the start of a glob, and the rest."""
    fixed = re.split(r"[*?\[]", path)[0]
    cut = fixed.rfind("/") + 1
    return path[:cut], path[cut:]


def _list_objects(path: str, storage: Storage) -> list[File]:
    from fsspec.utils import glob_translate
    from pyarrow import fs

    given = _revealed(storage)
    store = fs.S3FileSystem(
        access_key=given.get("access_key_id"),
        secret_key=given.get("secret_access_key"),
        session_token=given.get("session_token"),
        region=given.get("region"),
        endpoint_override=_endpoint(storage) or None,
        connect_timeout=5,
        request_timeout=60,
    )
    options = storage_options(storage)
    root, pattern = _split(path) if re.search(r"[*?\[]", path) else (path, "**")
    if root == path and store.get_file_info(path).is_file:
        return [File(f"s3://{path}", PurePosixPath(), store, options)]
    listing = store.get_file_info(fs.FileSelector(root, recursive=True, allow_not_found=True))
    inside = sorted(PurePosixPath(info.path).relative_to(root) for info in listing if info.is_file)
    wanted = re.compile(
        f"{glob_translate(pattern)}|{glob_translate(pattern + '/**')}" if pattern != "**" else ""
    )
    return [
        File(f"s3://{PurePosixPath(root, key)}", key, store, options)
        for key in inside
        if wanted.match(str(key))
    ]
