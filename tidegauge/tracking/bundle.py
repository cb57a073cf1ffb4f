"""A whole check as a folder of files, from which it can be logged now or later.

::

    entry.json                        name, tags, parameters, metrics
    artifacts/                        result.json, validation.json, report.html
    models/{autoencoder,classifier}/  each with its encoding

A quiet check has only its entry and result.json.
"""

from collections.abc import Mapping
from pathlib import Path

import polars as pl
from pydantic import TypeAdapter, ValidationError

from tidegauge.check_state import CheckState
from tidegauge.config.check import Check
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.results import Expectation
from tidegauge.tracking.brief import abridged, is_brief
from tidegauge.tracking.entry import Entry, entry_for, failure_entry

_ENTRY = "entry.json"
ARTIFACTS = "artifacts"
MODELS = "models"


def save(
    state: CheckState,
    monitor: Monitor,
    folder: Path,
    *,
    check_id: str,
    report: str,
    tags: Mapping[str, str] = {},
) -> None:
    result, prepared = state.result, state.prepared
    entry = entry_for(result, monitor, check_id=check_id).tagged(tags)
    if is_brief(result, monitor):
        _write(folder, abridged(entry), {"result.json": result.model_dump_json()})
        return
    types = {name: _type(dtype) for name, dtype in prepared.raw.schema.items()} if prepared else {}
    validation = TypeAdapter(list[Expectation]).dump_json(result.validation, indent=2).decode()
    artifacts = {
        "result.json": result.model_dump_json(indent=2),
        "validation.json": validation,
        "report.html": report,
    }
    _write(folder, entry.model_copy(update={"curves": _curves(state), "types": types}), artifacts)
    if prepared:
        from tidegauge.tracking import models

        for kind, network in models.networks(state).items():
            models.save(kind, network, prepared, folder / MODELS / kind)


def _write(folder: Path, entry: Entry, artifacts: Mapping[str, str]) -> None:
    (folder / ARTIFACTS).mkdir(parents=True)
    (folder / _ENTRY).write_text(entry.model_dump_json(), encoding="utf-8")
    for name, text in artifacts.items():
        (folder / ARTIFACTS / name).write_text(text, encoding="utf-8")


def save_failure(check: Check, reason: str, folder: Path, *, tags: Mapping[str, str]) -> None:
    """A check that failed has its entry alone. ``reason`` must hold no secret."""
    entry = failure_entry(check, reason).tagged(tags)
    (folder / _ENTRY).write_text(entry.model_dump_json(), encoding="utf-8")


def read_entry(folder: Path) -> Entry:
    try:
        return Entry.model_validate_json((folder / _ENTRY).read_bytes())
    except (OSError, ValidationError):
        raise InputError(f"{folder} is not a check that this version of tidegauge saved") from None


def _curves(state: CheckState) -> dict[str, list[float]]:
    trained = {"autoencoder": state.autoencoder} | (state.evidence or {})
    return {
        f"training/{name}_loss": [float(loss) for loss in owner.losses]
        for name, owner in trained.items()
        if owner and len(owner.losses)
    }


def _type(dtype: pl.DataType) -> str:
    if dtype.is_numeric():
        return "long" if dtype.is_integer() else "double"
    return "datetime" if dtype.is_temporal() else "boolean" if dtype == pl.Boolean else "string"
