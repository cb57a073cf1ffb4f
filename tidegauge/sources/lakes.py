"""Tables whose folders also keep replaced files, so that only their logs say what the rows are."""

import re
from dataclasses import dataclass
from pathlib import Path

import polars as pl

from tidegauge.config.source import Source
from tidegauge.sources.failures import needing
from tidegauge.sources.listing import Place
from tidegauge.sources.parts import Near, Part, bounded_parts, digest
from tidegauge.sources.storage import File
from tidegauge.sources.table import fold

LAKE_FORMATS = ("delta", "iceberg")
# A table that has two logs is read through the first.
_LOGS = {"Delta": "_delta_log", "Iceberg": "metadata", "Hudi": ".hoodie"}
_METADATA = re.compile(r"v?(\d+)(?:-[^/]*?)?(?:\.gz)?\.metadata\.json(?:\.gz)?")
_METADATA_SUFFIXES = (".metadata.json", ".metadata.json.gz")


@dataclass(frozen=True)
class Lake:
    """A table of one of the kinds in ``_LOGS``, at a folder or at an Iceberg metadata file."""

    kind: str
    location: str

    def scan(self, place: Place, delta_version: int | None) -> pl.LazyFrame:
        if self.kind == "Delta":
            return _scan_delta(self.location, place, delta_version)
        if self.kind == "Iceberg":
            return _scan_iceberg(self.location, place)
        raise ValueError(
            f"{self.location} is a Hudi table, which is not supported; query it through a "
            "database url such as Trino's or Athena's, or read it with a function source"
        )

    def parts(self, place: Place, source: Source, near: Near) -> list[Part] | None:
        """The files of a Delta table, if its log says which times each of them holds."""
        if self.kind != "Delta":
            return None
        options = place.s3.delta if place.s3 else None
        lake = needing("deltalake", extra="delta")
        table = lake.DeltaTable(self.location, source.delta_version, storage_options=options)
        if "deletionVectors" in (table.protocol().reader_features or ()):  # Its files can change.
            return None
        files, time = pl.DataFrame(table.get_add_actions(flatten=True)), fold(near.time_column)
        columns = {fold(column.name): column for column in files}
        own = columns.get(f"partition.{time}")
        lows, highs = columns.get(f"min.{time}", own), columns.get(f"max.{time}", own)
        if lows is None or highs is None or files["num_records"].has_nulls():
            return None
        schema = table.schema()
        versions = (files["path"] + digest(schema.to_json())).to_list()
        counts = files["num_records"].to_list()
        return bounded_parts(lows, highs, counts, versions, len(schema.fields), near, source)


def lake_at(place: Place, wanted: str | None) -> Lake | None:
    """The table that the path itself names. Its data files need not be listed."""
    if place.pattern:
        return None
    if wanted in LAKE_FORMATS:
        return Lake(wanted.title(), place.root)
    if place.root.endswith(_METADATA_SUFFIXES):
        return Lake("Iceberg", place.root)
    return next(iter(_lakes_in(place, {place.root})), None)


def lake_around(place: Place, files: list[File]) -> Lake | None:
    """The table that the files of a folder or glob belong to. They must be all of one table."""
    folders: set[str] = set()
    for file in files:
        folder = file.location
        while (folder := folder.rpartition("/")[0]) not in folders and folder not in ("", "s3:/"):
            folders.add(folder)
    if not (lakes := _lakes_in(place, folders)):
        return None
    lake, chosen = lakes[0], {file.location for file in files}
    if len(lakes) > 1 or not all(each.startswith(f"{lake.location}/") for each in chosen):
        problem = "among other data"
    elif lake.kind == "Hudi" or chosen.issuperset(
        file.location
        for file in place.below(lake.location)
        if file.suffix == ".parquet" and not file.is_hidden
    ):
        return lake
    else:
        problem = "in part"
    raise ValueError(
        f"it takes in the {lake.kind} table {lake.location} {problem}, and only the table's log "
        "says which of its files were replaced; give the table's own folder as the path"
    )


def _lakes_in(place: Place, folders: set[str]) -> list[Lake]:
    found: dict[str, Lake] = {}
    for kind, log in _LOGS.items():
        for folder in place.holding(log, sorted(folders - found.keys())):
            if kind != "Iceberg" or _metadata_files(folder, place):
                found[folder] = Lake(kind, folder)
    return list(found.values())


def _scan_delta(folder: str, place: Place, version: int | None) -> pl.LazyFrame:
    needing("deltalake", extra="delta")
    return pl.scan_delta(folder, version=version, **(place.s3.polars if place.s3 else {}))


def _scan_iceberg(location: str, place: Place) -> pl.LazyFrame:
    tables = needing("pyiceberg.table", extra="iceberg")
    options = place.s3.iceberg if place.s3 else {}
    if not location.endswith(_METADATA_SUFFIXES):
        location = _current_metadata(location, place)
    table = tables.StaticTable.from_metadata(location, options)
    # Polars' own reader drops a blank token, and would sign with the environment's.
    is_blank = options.get("s3.session-token") == ""
    return pl.scan_iceberg(
        table, storage_options=options or None, reader_override="pyiceberg" if is_blank else None
    )


def _metadata_files(folder: str, place: Place) -> list[File]:
    files = place.below(f"{folder}/metadata")
    return [f for f in files if f.location.endswith(_METADATA_SUFFIXES) and not f.is_hidden]


def _current_metadata(folder: str, place: Place) -> str:
    """The metadata file of the highest version, unless another has a claim to be the current one.

    A commit that lost a race leaves a second file of its version. A table that was dropped and
    made again in one folder starts from version 0, beside the old files.
    """
    from pyiceberg.table import StaticTable

    def updated(file: File) -> int:
        options = place.s3.iceberg if place.s3 else {}
        return StaticTable.from_metadata(file.location, options).metadata.last_updated_ms

    versions: dict[int, list[File]] = {}
    for file in _metadata_files(folder, place):
        if match := _METADATA.fullmatch(Path(file.location).name):
            versions.setdefault(int(match[1]), []).append(file)
    if versions:
        highest, *rivals = versions[max(versions)]
        shared = [number for number, files in versions.items() if len(files) > 1]
        newer = shared and max(map(updated, versions[max(shared)])) > updated(highest)
        if not rivals and not newer:
            return highest.location
    raise ValueError(
        "its files do not say which Iceberg metadata is current; give the path of the "
        ".metadata.json file that the catalog names, or load the table in a function source"
    )
