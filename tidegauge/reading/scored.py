"""Read a model's outputs and labels from all rows, and its features from a sample of them."""

from dataclasses import dataclass, replace
from typing import Self

import numpy as np
import polars as pl

from tidegauge.check_state import Samples
from tidegauge.config.settings import Settings
from tidegauge.detectors.design import Integers
from tidegauge.dtypes import as_text, match_names, unnamed
from tidegauge.encoding.epochs import UTC_TIME
from tidegauge.performance.classes import Values, is_improbable, stray_labels, to_outcomes
from tidegauge.performance.outcomes import Mask
from tidegauge.performance.roles import Timing, assign_roles, holds
from tidegauge.performance.scored import Scored, choose_sample
from tidegauge.reading.labels import Labels, read_keys, typed
from tidegauge.reading.samples import typed_columns
from tidegauge.reading.sampling import take_rows
from tidegauge.reading.serving import within_budget
from tidegauge.schema import apply_schema, pool
from tidegauge.schema.records import with_fields
from tidegauge.sources.names import require
from tidegauge.sources.table import Table


@dataclass(frozen=True)
class _Part:
    """A table, with its time and segments in ``context`` and the model's columns in ``model``."""

    table: Table
    context: pl.DataFrame
    model: pl.DataFrame

    @classmethod
    def read(cls, table: Table, samples: Samples, settings: Settings) -> Self:
        schema, names = samples.schema, [*settings.outputs, *settings.columns.target]
        table = with_fields(table, schema.records)
        wanted = [*filter(None, [schema.time_column]), *settings.segments]
        context = typed_columns(table, wanted, schema, samples.periods.timezone)
        return cls(table, context, typed(table, names))

    def column(self, name: str) -> pl.Series:
        frame = self.model if name in self.model else self.context
        return unnamed(frame, name) if name in frame else pl.Series().clear(self.table.size)

    def having(self, name: str, values: pl.Series) -> Self:
        return replace(self, model=self.model.with_columns(values.alias(name)))


def read_scored(
    served: Table,
    own: Table | None,
    labels: Labels | None,
    samples: Samples,
    settings: Settings,
    timing: Timing,
) -> Scored:
    """``served`` has the source's rows, and ``own`` any reference that is a table of its own."""
    target, time = settings.columns.target[0], samples.schema.time_column or ""
    served, timing = within_budget(served, time, timing)
    parts = [_Part.read(table, samples, settings) for table in (served, own) if table]
    _require_columns(parts, settings, has_labels=labels is not None)
    parts, notes = _joined(parts, labels, settings) if labels else (parts, [])
    stamps = [part.column(time).cast(UTC_TIME, strict=False) for part in parts]
    if timing.pending and timing.hides:
        late = pl.Series(holds(timing.pending, stamps[0]))
        parts[0] = parts[0].having(target, parts[0].column(target).set(late, None))
    columns = {
        name: Values.of(name, [part.column(name) for part in parts])
        for name in (*settings.outputs, target)
    }
    outcomes, times = to_outcomes(columns, settings), pl.concat(stamps)
    is_served = np.arange(len(times)) < len(stamps[0])
    current = is_served if timing.is_sample else is_served & holds(timing.window(0), times)
    problems = (
        [] if outcomes.scores is None else _improbable(columns, settings, current, ~is_served)
    )
    due = (
        ~(is_served & holds(timing.pending, times)) if timing.pending else np.ones(len(times), bool)
    )
    if strays := stray_labels(columns[target], outcomes, due):
        notes.append(
            f"{strays:,} labels are none of the model's classes or numbers, and were left out."
        )
    is_unmatched = bool(
        labels
        and len(labels.rows)
        and not outcomes.labelled[is_served].any()
        and (is_served & due & ~current).any()
    )
    rows = np.flatnonzero(~np.isnan(outcomes.predicted))
    outcomes, times = outcomes[rows], times.gather(rows)
    roles = assign_roles(outcomes.labelled, times, is_served[rows], timing)
    sample = choose_sample(roles, samples.seed)
    segments = [
        pl.concat(as_text(part.column(name)) for part in parts)
        .gather(rows)
        .fill_null("null")
        .alias(name)
        for name in settings.segments
    ]
    return Scored(
        settings=settings,
        outcomes=outcomes,
        times=times,
        segments=pl.DataFrame(segments),
        timing=timing,
        roles=roles,
        sample=sample,
        features=_features(parts, rows[sample], samples, settings),
        problems=problems,
        notes=notes,
        is_unmatched=is_unmatched,
    )


def _joined(
    parts: list[_Part], labels: Labels, settings: Settings
) -> tuple[list[_Part], list[str]]:
    """With their labels, and notes on the join. A reference that has labels keeps its own."""
    target, joined, notes = settings.columns.target[0], list(parts), list(labels.notes)
    for k, part in enumerate(parts):
        if (k and part.column(target).count()) or (keys := read_keys(part.table, settings)) is None:
            continue
        joined[k] = part.having(target, labels.of(keys))
        if not k and (repeats := keys.count() - keys.drop_nulls().n_unique()):
            notes.append(f"{repeats:,} rows repeat another row's key, and share its label.")
    return joined, notes


def _require_columns(parts: list[_Part], settings: Settings, *, has_labels: bool) -> None:
    """An output that only the current window lacks is invalid data, and a target is late."""
    if not parts[0].table.size:
        return
    for name in settings.outputs:
        if not any(name in part.model for part in parts):
            key = "columns.prediction" if name == settings.prediction else "performance.score"
            require(name, key, parts[0].table)
    target = settings.columns.target[0]
    if not has_labels and not any(target in part.model for part in parts):
        require(target, "columns.target", parts[0].table)


def _improbable(
    columns: dict[str, Values], settings: Settings, current: Mask, reference: Mask
) -> list[str]:
    """A problem for each score that is not a probability. Such rows are left out."""
    assert settings.performance
    problems = []
    for name in settings.performance.score_columns or settings.outputs:
        outside = is_improbable(columns[name].numbers())
        sides = {"the current window": current, "the reference": reference}
        problems += [
            f"`{name}` is outside [0, 1] in {count:,} of {side}'s rows; give the model's "
            "probabilities, not its logits or percentages"
            for side, rows in sides.items()
            if (count := np.count_nonzero(outside & rows))
        ][:1]
    return problems


def _features(
    parts: list[_Part], positions: Integers, samples: Samples, settings: Settings
) -> pl.DataFrame:
    """The plain columns of some rows, counted through both parts."""
    left_out = {*settings.outputs, *settings.columns.ignore, samples.schema.unit}
    names = [
        name
        for name, column in sorted(samples.schema.columns.items())
        if column.role in ("feature", "period_constant", "calendar")
        if column.type in ("number", "text", "boolean") and not column.since
        if name not in (*left_out, *settings.columns.text)
    ]
    frames, first = [], 0
    for part in parts:
        table, size = part.table, part.table.size
        table = table.without(set(table.schema) - set(match_names(names, [*table.schema]).values()))
        inside = positions[(positions >= first) & (positions < first + size)] - first
        rows = take_rows(table, inside) if table.schema and len(inside) else pl.DataFrame()
        frame = apply_schema(samples.schema, rows, table, samples.periods.timezone).frame
        frames.append(frame if frame.width else pl.DataFrame(height=len(inside)))
        first += size
    return pool(frames[0], frames[1] if frames[1:] else pl.DataFrame(), names)
