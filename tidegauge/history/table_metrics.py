"""All metrics of a table: those of its rows as a whole, its pairs, columns and segments."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from tidegauge.detectors.design import Floats
from tidegauge.history.column_metrics import (
    USUAL_STRETCH,
    ColumnMetrics,
    Stack,
    common_places,
    is_level,
    with_same_names,
)
from tidegauge.history.medians import median
from tidegauge.history.metrics import TIE_SCALE, Metric, arcsine
from tidegauge.history.profiles import PAIRED_COLUMNS, Profile, name_hash
from tidegauge.history.summaries import FEWEST_CELLS
from tidegauge.schema import Schema

_MOST_PAIRS, _TIED = 100, 0.6


def metrics_of(
    periods: Sequence[Profile | None], reference: Sequence[Profile], schema: Schema
) -> list[Metric]:
    """Return the metrics of the periods, followed by the reference. None is an empty period."""
    history = [*periods, *reference]
    stack = Stack(
        history, len(periods), [name for name in schema.columns if name != schema.time_column]
    )
    found = [*_of_table(history, stack.rows), *_of_pairs(history, stack, schema)]
    for place, name in enumerate(stack.names):
        found += ColumnMetrics(schema.columns[name], stack, place).all()
    return [*found, *_of_segments(history, stack, schema)]


def _of_segments(
    history: Sequence[Profile | None], whole: Stack, schema: Schema
) -> Iterator[Metric]:
    """The nulls and the numbers of each segment that most periods have."""
    names = whole.names
    profiles, hashed = list(filter(None, history)), {name_hash(name): name for name in names}
    lives = Counter((c, level) for p in profiles for c, level, _ in p.segments.tolist())
    for (c, level), count in lives.items():
        if c in hashed and count > len(profiles) / 2:
            stack = Stack(
                [profile and profile.segment(c, level) for profile in history], whole.periods, names
            )
            for place, name in enumerate(names):
                metrics = ColumnMetrics(schema.columns[name], stack, place).all(levels=False)
                if name != hashed[c]:
                    yield from (replace(metric, segment=(hashed[c], level)) for metric in metrics)


def _of_table(history: Sequence[Profile | None], rows: Floats) -> Iterator[Metric]:
    gap, repeated, stale = np.full((3, len(rows)), np.nan)
    last_seen: dict[int, int] = {}
    for t, profile in enumerate(history):
        if profile and profile.rows >= FEWEST_CELLS:
            sketch = profile.sketch.tolist()
            shared = Counter(last_seen[row] for row in sketch if row in last_seen)
            gap[t], repeated[t] = profile.gap, profile.repeated
            stale[t] = max(shared.values(), default=0) / len(sketch)
            last_seen |= dict.fromkeys(sketch, t)
    noise, none = 1 / np.sqrt(rows + 1), np.zeros(len(rows))
    usual = none + np.median(noise[rows > 0])
    # If duplicates are normal, a double load still shows: no row is left without a copy.
    repeats = arcsine(repeated) - 2 * np.log(1 - repeated + 0.5 / rows)
    table = partial(Metric, columns=())
    yield table(name="empty", values=1.0 * (rows == 0), noise=none, least=(np.inf, 0.6))
    yield table(name="rows", values=np.log(rows), noise=usual / 2, least=(0.5, 0.6))
    yield table(name="gap", values=gap, noise=noise**2, least=(np.inf, 0.17))
    yield table(name="repeated", values=repeats, noise=noise / 2, least=(np.inf, 0.5))
    if not np.median(stale[np.isfinite(stale)][:USUAL_STRETCH]) > 0.5:  # Else it holds snapshots.
        yield table(name="stale", values=arcsine(stale), noise=noise / 2, least=(np.inf, 1.2))


def _of_pairs(history: Sequence[Profile | None], stack: Stack, schema: Schema) -> Iterator[Metric]:
    """Track pairs that are strongly related at first, lately or in the reference.

    Only a weakening is reported.
    """
    latest = next(p for p in reversed(history) if p).names[:PAIRED_COLUMNS].tolist()
    paired = [name for name in latest if name in stack.names]
    columns, ties = [schema.columns[name] for name in paired], _ties(history, paired)
    tested = np.array([c.role == "feature" and not c.reason for c in columns], bool)
    ordered = tested & np.array([c.type in ("number", "boolean") for c in columns], bool)
    known = np.mean(np.isfinite(ties[:, stack.rows > 0]), axis=1) > 0.5
    own, reference = np.split(ties, [stack.periods], axis=1)
    stretches = [
        own[:, :USUAL_STRETCH],
        own[:, -USUAL_STRETCH:],
        *[reference] * bool(reference.shape[1]),
    ]
    medians = np.nan_to_num([median(each.swapaxes(0, 1)) for each in stretches]) * known
    usual = np.take_along_axis(medians, np.abs(medians).argmax(axis=0)[None], axis=0)[0]
    pools = [is_level(stack.summary[: stack.periods, stack.names.index(name)]) for name in paired]
    strength = np.array([np.abs(usual[0]), usual[1]])
    strength[0] *= np.triu(np.outer(ordered, ordered), 1)
    strength[1] *= np.outer(tested, tested) & ~np.eye(len(columns), dtype=bool)
    noise = 1 / np.sqrt(np.clip(stack.rows, 1, 1000))
    for flat in np.argsort(-np.nan_to_num(strength), axis=None)[:_MOST_PAIRS]:
        kind, a, b = np.unravel_index(flat, strength.shape)
        if strength[kind, a, b] > _TIED:
            tie = ties[kind, :, a, b] * np.sign(usual[kind, a, b])
            yield Metric(
                name="agreement" if kind else "correlation",
                columns=(paired[a], paired[b]),
                values=np.arcsin(TIE_SCALE * tie.astype(float).clip(-1, 1)),
                noise=noise * (2 if kind else np.sqrt(1.05 - strength[kind, a, b] ** 2)),
                least=(0.4, np.inf),
                pools=pools[a] and pools[b],
            )


def _ties(history: Sequence[Profile | None], paired: list[str]) -> NDArray[np.float32]:
    """The correlations, then the agreements, each as periods x columns x columns."""
    place = {name: k for k, name in enumerate(paired)}
    ties = np.full((2, len(history), len(paired), len(paired)), np.nan, np.float32)
    for times, alike in with_same_names(history):
        own, here = common_places(alike[0].names[:PAIRED_COLUMNS].tolist(), place)
        both = np.array([[p.correlations for p in alike], [p.agreements for p in alike]])
        ties[np.ix_([0, 1], times, here, here)] = both[:, :, own][:, :, :, own]
    return ties
