"""From two typed windows to codes and a permutation design."""

from collections.abc import Collection

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared, Sample, Samples
from tidegauge.config.detectors import BINS
from tidegauge.config.settings import Settings
from tidegauge.detectors.design import FOLDS, Design, Integers, make_design
from tidegauge.detectors.pretraining.cells import sample_design
from tidegauge.detectors.variables import Codes
from tidegauge.dtypes import as_text, unnamed
from tidegauge.encoding import fit_encoding
from tidegauge.encoding.copies import group_copies
from tidegauge.encoding.levels import factorise
from tidegauge.encoding.units import fill_unknown, number_units
from tidegauge.errors import InputError, InsufficientData, InvalidData
from tidegauge.results import Segment, WindowSummary
from tidegauge.schema import pool
from tidegauge.windows import FEWEST_ROWS

MOST_SEGMENTS = 300


def prepare(samples: Samples, broken: Collection[str] = ()) -> Prepared:
    """Pool and encode the windows without their ``broken`` columns, and split them into bins.

    Raises
    ------
    InvalidData, InsufficientData
        If the windows cannot be tested.
    """
    reference, current, schema = samples.reference, samples.current, samples.schema
    time, unit, n = samples.time_column, schema.unit, len(reference.frame)
    key = [name for name in current.frame.columns if name == samples.settings.columns.key]
    pooled = pool(reference.frame, current.frame, sorted({*reference.frame.columns, *key}))
    watched, nulls_only, skipped = _sort_columns(samples, pooled, broken)
    segmented = tuple(name for name in samples.settings.segments if name not in broken)
    settings = samples.settings.model_copy(
        update={"unit": unit, "time_column": time, "segments": segmented}
    )
    encoding, codes = fit_encoding(
        pooled,
        settings,
        watched=watched,
        nulls_only=nulls_only,
        coarse=[name for name in watched if schema.columns[name].role == "period_constant"],
        lists=schema.names("list"),
        origin=time,
    )
    labels = _units(samples, pooled, watched)
    segments = [as_text(pooled[name]) for name in settings.segments]
    order = _content_order(codes, n, labels, segments)
    for variable in codes:  # In place, since a wide table's codes fill much memory.
        variable[:] = variable.take(order, mode="clip")
    rng = np.random.default_rng([samples.seed, 0])
    labels = None if labels is None else fill_unknown(labels[order], n, unit, rng)
    design = make_design(
        n,
        len(current.frame),
        units=labels,
        bins=BINS,
        folds=FOLDS,
        permutations=settings.permutation_count,
        rng=rng,
    )
    if not samples.has_history:
        _require_resolution(design, settings.alpha, unit)
    sampled = sample_design(design, len(encoding.feature_variables())).rows
    used = design.rows[design.rows < n], design.rows[design.rows >= n]
    positions = [
        np.arange(len(s.frame)) if s.positions is None else s.positions
        for s in (reference, current)
    ]
    return Prepared(
        raw=pooled,
        order=order,
        reference_rows=n,
        positions=np.concatenate(positions)[order],
        reference=summarise(reference, used[0], labels),
        current=summarise(current, used[1], labels),
        schema=schema,
        settings=settings,
        periods=samples.periods if time else None,
        encoding=encoding,
        codes=codes,
        cells=encoding.cells(pooled[order[sampled]], sampled),
        skipped=skipped,
        segments=_segments(settings, [levels[order] for levels in segments], n),
        design=design,
        seed=samples.seed,
    )


def limit_segments(samples: Samples) -> None:
    """Refuse too many segments before any work is done on them."""
    frames, names = (samples.reference.frame, samples.current.frame), samples.settings.segments
    if all(name in frame for name in names for frame in frames):
        pooled = pool(*frames, sorted(set(names)))
        if sum(pooled[name].n_unique() for name in names) > MOST_SEGMENTS:
            _segments(samples.settings, [as_text(pooled[name]) for name in names], len(frames[0]))


def summarise(
    sample: Sample, used: Integers | None = None, labels: Integers | None = None
) -> WindowSummary:
    """Describe a window, of which the pooled rows ``used`` were tested."""
    frame = pl.DataFrame(
        [sample.frame[name].alias(str(k)) for k, name in enumerate(sorted(sample.frame.columns))]
    )
    digest = frame.hash_rows().to_numpy().sum() if frame.width else 0
    rows = 0 if used is None else len(used)
    return WindowSummary(
        start=sample.window and sample.window.start,
        end=sample.window and sample.window.end,
        rows_seen=sample.seen,
        rows_used=rows,
        units=rows if labels is None else np.count_nonzero(np.bincount(labels[used])),
        digest=f"{digest:016x}",
    )


def _sort_columns(
    samples: Samples, pooled: pl.DataFrame, broken: Collection[str]
) -> tuple[list[str], list[str], dict[str, str]]:
    """The columns to test, those of which only the nulls are, and why the others are not."""
    ignored, watched, nulls_only = samples.settings.columns.ignore, [], []
    skipped: dict[str, str] = {}
    for name, column in sorted(samples.schema.columns.items()):
        if name not in samples.reference.frame:
            skipped |= {name: "only in the current window"} if name in samples.current.frame else {}
        elif name in broken:
            skipped[name] = "invalid"
        elif column.since:
            skipped[name] = "new, and so held to rules until the reference has it throughout"
        elif not (count := pooled[name].count()):
            skipped[name] = "null in both windows"
        elif name in ignored:
            continue
        elif not column.reason:
            watched.append(name)
        elif count < len(pooled):
            nulls_only.append(name)
            skipped[name] = f"{column.reason}; its nulls are tested"
        else:
            skipped[name] = column.reason
    skipped |= dict.fromkeys(ignored, "ignored")
    # Constant columns beside text that could not be read would give "no drift" on any data.
    opaque = any(c.reason and c.type in ("text", "other") for c in samples.schema.columns.values())
    if not any(not opaque or _varies(unnamed(pooled, name)) for name in watched):
        reasons = ", ".join([f"`{name}` is {reason}" for name, reason in skipped.items()][:10])
        what = "only constant columns are" if watched else "no column is"
        raise InvalidData(f"{what} left to test ({reasons}); declare a type under columns")
    return watched, nulls_only, skipped


def _varies(values: pl.Series) -> bool:
    return values.dtype.is_nested() or values.head(100).n_unique() > 1 or values.n_unique() > 1


def _units(samples: Samples, pooled: pl.DataFrame, watched: list[str]) -> Integers | None:
    """The unit of each pooled row, or None if each row is its own."""
    time, unit, n = samples.time_column, samples.schema.unit, len(samples.reference.frame)
    if time and not pooled[time].count():
        raise InvalidData(f"the time column `{time}` holds no timestamps; name another")
    if unit == "row":
        return group_copies(pl.DataFrame([pooled[name] for name in watched]), n)
    if unit != "period":
        return number_units(unnamed(pooled, unit), n)
    if time is None:
        raise InvalidData("unit is 'period' but there is no time column; name one")
    return number_units(samples.periods.index(unnamed(pooled, time)), n)


def _require_resolution(design: Design, alpha: float, unit: str) -> None:
    if design.smallest_pvalue <= alpha:
        return
    current = int(design.current.sum())
    counts = f"{design.bins - current} reference and {current} current"
    if unit == "period":
        found = f"{counts} periods"
        remedy = "lengthen the reference, or shorten the period if those in a row are unrelated"
    else:
        found, remedy = f"{counts} values of `{unit}`", "choose a unit with more values"
    raise InsufficientData(
        f"{found} allow no p-value below {design.smallest_pvalue:.3g}, "
        f"and alpha is {alpha:g}; {remedy}"
    )


def _content_order(
    codes: Codes, reference_rows: int, labels: Integers | None, segments: list[pl.Series]
) -> Integers:
    """Each window's rows, sorted by a hash of their content so that file order does not matter."""
    keys = np.zeros(codes.shape[1], dtype=np.uint64)
    extras = [factorise(levels)[1].view(np.uint64) for levels in segments]
    for part in [*codes, *extras, *([] if labels is None else [labels.view(np.uint64)])]:
        keys ^= part
        keys *= np.uint64(0x9E3779B97F4A7C15)
    n = reference_rows
    return np.concatenate([np.argsort(keys[:n]), n + np.argsort(keys[n:])])


def _segments(
    settings: Settings, columns: list[pl.Series], reference_rows: int
) -> dict[Segment, Integers]:
    """The pooled rows of each segment that has enough of them, and some in both windows."""
    segments = {}
    for name, levels in zip(settings.segments, columns, strict=True):
        groups = levels.fill_null("null").to_frame().with_row_index().group_by("values").all()
        large = groups.filter(pl.col("index").list.len() >= FEWEST_ROWS).sort("values")
        if large.is_empty() and len(groups) > MOST_SEGMENTS:
            raise InputError(f"segments: {name!r} has too many values to form any; group them")
        for level, index in zip(large["values"], large["index"], strict=True):
            rows = index.cast(pl.Int64).to_numpy()
            if rows.min() < reference_rows <= rows.max():
                segments[Segment(column=name, value=level)] = rows
    if len(segments) > MOST_SEGMENTS:
        raise InputError(
            f"segments: {', '.join(settings.segments)} make {len(segments):,} segments and the "
            f"limit is {MOST_SEGMENTS}; use a column with fewer values"
        )
    return segments
