"""Whether a file is one that a command reads."""

import glob
import os
from fnmatch import fnmatch
from pathlib import Path

from tidegauge.config.source import Source


def is_input(file: Path, given: str | Path | Source) -> bool:
    """Whether ``file`` is, or would be, part of that file, folder, glob or source.

    Symbolic and hard links are followed.
    """
    folder = given.folder if isinstance(given, Source) else Path.cwd()
    name = _local_name(given) if isinstance(given, Source) else str(given)
    if not name or "://" in name:
        return False
    pattern, real = str(Path(name).expanduser()), Path(os.path.realpath(file))
    whole = os.path.realpath(folder / pattern)
    if fnmatch(str(real), whole.replace("**/", "*")) if "**" in whole else real.match(whole):
        return True
    for match in (pattern, *glob.glob(pattern, root_dir=folder, recursive=True)):  # noqa: PTH207
        top = Path(os.path.realpath(folder / match))
        if real.is_relative_to(top):
            return True
        inside = (Path(at, n) for at, _, names in os.walk(top, followlinks=True) for n in names)
        if real.exists() and any(each.exists() and each.samefile(real) for each in (top, *inside)):
            return True
    return False


def _local_name(source: Source) -> str:
    """A source's path, its SQLite or DuckDB file, or the script that has its function."""
    if source.url:
        return source.url.get_secret_value().partition(":///")[2].partition("?")[0]
    if source.function:
        script = source.function.rpartition(":")[0]
        return script if script.endswith(".py") else f"{script.replace('.', '/')}.py"
    return source.path or ""
