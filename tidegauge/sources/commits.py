"""Skipping replaced and unfinished files in folders that Databricks wrote without Delta.

A job leaves ``_started_ID`` in each folder that it writes to, and has ``-tid-ID-`` in the names of
its files. When it succeeds it adds ``_committed_ID``, which lists the files that it replaced.
"""

import json
import re
from collections import defaultdict

from tidegauge.sources.listing import Place
from tidegauge.sources.storage import File, buffer_of

_JOB = re.compile(r"-tid-(\d+)-")


def committed(place: Place, files: list[File]) -> list[File]:
    """Those of the files that Databricks would read."""
    if not any(map(_job, files)):
        return files
    markers = defaultdict[object, dict[str, File]](dict)
    for file in place.below(place.root):
        if file.inside.name.startswith(("_started_", "_committed_")):
            markers[file.inside.parent][file.inside.name] = file
    folders = defaultdict[object, list[File]](list)
    for file in files:
        folders[file.inside.parent].append(file)
    dead = {name for at, within in folders.items() for name in _dead(within, markers[at])}
    return [file for file in files if file.location not in dead]


def _job(file: File) -> str | None:
    return found[1] if (found := _JOB.search(file.inside.name)) else None


def _dead(files: list[File], markers: dict[str, File]) -> list[str]:
    """The locations of one folder's files that were replaced or never committed."""
    jobs, removed = set(map(_job, files)), set[str]()
    for name, marker in markers.items():
        # A job replaces no file of its own, so most folders cost no request.
        if name.startswith("_committed_") and jobs != {name.removeprefix("_committed_")}:
            removed.update(_removed(marker))
    unfinished = {
        job for job in jobs if f"_started_{job}" in markers and f"_committed_{job}" not in markers
    }
    return [f.location for f in files if f.inside.name in removed or _job(f) in unfinished]


def _removed(marker: File) -> list[str]:
    try:
        return [str(name) for name in json.loads(buffer_of(marker.content())[:])["removed"]]
    except (ValueError, LookupError, TypeError):
        # It may still be being written, and a monitor retries this kind of error.
        raise OSError(
            f"{marker.inside} does not say which files were replaced; write that folder again"
        ) from None
