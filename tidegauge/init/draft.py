"""Read the latest windows as a monitor would, and find how each column would be watched."""

import re
from contextlib import suppress
from dataclasses import dataclass
from datetime import datetime
from pathlib import Path
from typing import Any

from tidegauge.config.monitor import Monitor
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing
from tidegauge.dtypes import unnamed
from tidegauge.errors import InputError
from tidegauge.init.model import WatchedModel, suggest_model, try_model
from tidegauge.init.timing import choose_windows, find_timelines
from tidegauge.reading import pull
from tidegauge.schema import Schema
from tidegauge.sources.files import open_files
from tidegauge.sources.names import respell

_LOOKED_AT_ROWS = 50_000
_CODE_WORDS = r"(?i)(^|[\W_])(code|type|category|class|status|zip|zipcode|postcode|region|id)$"
_FEW_LEVELS = 12


@dataclass(frozen=True, kw_only=True)
class Draft:
    """A draft of a monitor, with the facts that its config's comments report.

    Attributes
    ----------
    as_of
        The end of the latest whole period in the data.
    codes, maybe_codes
        Integer columns that are named like codes, and those that only have few values.
    model, registered
        The model whose columns were named or guessed, and the registered model's URI.
    """

    monitor: Monitor
    source: dict[str, Any]
    other_times: list[str]
    as_of: datetime
    rows: tuple[int, int]
    schema: Schema
    codes: list[str]
    maybe_codes: list[str]
    model: WatchedModel | None
    registered: str | None


def draft_monitor(
    path: str,
    *,
    time: str | None = None,
    parsing: Parsing | None = None,
    given: dict[str, Any] | None = None,
) -> Draft:
    """Look at a file, folder or glob, with any ``columns``, ``performance`` and ``reference``.

    A registered model is not looked up, so the file's own past stands in for its training data.
    """
    parsing, given = parsing or Parsing(), dict(given or {})
    if "://" in path and not path.startswith("s3://"):
        raise InputError("init reads files; export some weeks of rows, then change the source")
    table = respell(open_files(path, parsing), Settings(time_column=time))
    timeline, *others = find_timelines(table, time)
    windows, as_of = choose_windows(timeline, Settings().alpha)
    parsing = parsing.model_copy(update={"time_of_day": timeline.time_of_day})
    source = {"path": path} | parsing.model_dump(exclude_defaults=True)
    given |= {"name": _name(path), "source": source, "time_column": timeline.column}
    given |= {"windows": windows, "max_rows": _LOOKED_AT_ROWS}
    followed = Monitor.parse(given).reference
    monitor = Monitor.parse(given := given | {"reference": None})
    bounds = monitor.bounds(as_of)
    samples = pull(monitor, bounds, seed=0)
    reference, schema = samples.reference.frame, samples.schema
    model, named = None, monitor.columns
    if monitor.performance:
        model = try_model(monitor, samples, bounds.periods)
    elif not (named.prediction or named.target) and (guess := suggest_model(reference)):
        guess["columns"]["key"] = named.key
        with suppress(InputError):  # The rest of the file contradicts the guess.
            model = try_model(Monitor.parse(given | guess), samples, bounds.periods, is_guess=True)
    outputs = [*model.settings.outputs, *model.settings.columns.target] if model else []
    tested = [n for n in reference.columns if not schema.columns[n].reason and n not in outputs]
    whole = [name for name in tested if reference.schema[name].is_integer()]
    codes = [name for name in whole if re.search(_CODE_WORDS, name)]
    few = [name for name in whole if 2 < unnamed(reference, name).n_unique() <= _FEW_LEVELS]
    return Draft(
        monitor=monitor,
        source=source,
        other_times=[other.column for other in others],
        as_of=as_of,
        rows=(samples.reference.seen, samples.current.seen),
        schema=schema,
        codes=codes,
        maybe_codes=[name for name in few if name not in codes],
        model=model,
        registered=followed.model if followed else None,
    )


def _name(path: str) -> str:
    """A valid monitor name, from the last part of the path that has no wildcard."""
    fixed = [part for part in Path(path).resolve().parts if not re.search(r"[*?]", part)]
    stem = fixed[-1].partition(".")[0]
    return re.sub(r"\W+", "-", stem).strip("-_")[:60] or "monitor"
