"""From two windows of raw rows to codes and a permutation design."""

from dataclasses import replace

import numpy as np
import polars as pl

from tidegauge.check_state import Prepared, Sample
from tidegauge.config.detectors import BINS
from tidegauge.config.settings import Settings
from tidegauge.detectors.design import FOLDS, Design, Integers, make_design
from tidegauge.detectors.variables import Codes
from tidegauge.dtypes import as_text, factorise, match_names
from tidegauge.encoding import fit_encoding
from tidegauge.encoding.copies import group_copies
from tidegauge.encoding.media import with_images
from tidegauge.encoding.schema import align
from tidegauge.encoding.skipping import calendar_parts, screen
from tidegauge.encoding.units import Units, choose_units, fill_unknown
from tidegauge.errors import InputError, InsufficientData, InvalidData
from tidegauge.results import Segment, WindowSummary
from tidegauge.windows import Periods

FEWEST_ROWS = 20
MOST_SEGMENTS = 300


def prepare(
    reference: Sample,
    current: Sample,
    settings: Settings,
    *,
    seed: int,
    periods: Periods | None = None,
) -> Prepared:
    """Pool and encode the windows, and deal their units into bins.

    Raises
    ------
    InvalidData, InsufficientData
        If the windows cannot be tested.
    """
    require_rows(reference, current)
    periods, parts = periods or Periods(), {}
    if settings.time_column in set(current.frame.columns) - set(reference.frame.columns):
        # A training file often has no times, and so no periods, but it may have their parts.
        parts = calendar_parts(current.frame, settings, periods.length)
        columns = settings.columns.model_copy(update={"ignore": (*settings.columns.ignore, *parts)})
        unit = None if settings.unit == "period" else settings.unit
        settings = settings.model_copy(
            update={"time_column": None, "unit": unit or "row", "columns": columns}
        )
    before, after = align(reference.frame, current.frame, settings)
    pooled, n = before.vstack(after), len(before)
    settings = with_images(pooled, settings)
    units = choose_units(pooled, n, settings, periods)
    screening = screen(pooled, n, settings, units, len(pooled) / (reference.seen + current.seen))
    if not screening.watched:
        reasons = [f"`{name}` is {reason}" for name, reason in screening.skipped.items()]
        raise InvalidData(f"no column is left to test ({', '.join(reasons[:10])}); declare a type")
    encoding, codes = fit_encoding(
        pooled,
        settings,
        watched=screening.watched,
        nulls_only=screening.nulls_only,
        origin=units.time_column,
    )

    if units.labels is None:
        watched = pl.DataFrame([pooled[name] for name in screening.watched])
        units = replace(units, labels=group_copies(watched, n))
    segments = [as_text(pooled[name]) for name in settings.segments]
    order = _content_order(codes, n, units.labels, segments)
    rng = np.random.default_rng([seed, 0])
    labels = None if units.labels is None else fill_unknown(units, units.labels[order], n, rng)
    design = make_design(
        n,
        len(after),
        units=labels,
        bins=BINS,
        folds=FOLDS,
        permutations=settings.permutation_count,
        rng=rng,
    )
    _require_resolution(design, settings.alpha, units)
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
        settings=settings.model_copy(update={"unit": units.name, "time_column": units.time_column}),
        periods=units.periods,
        encoding=encoding,
        codes=np.take(codes, order, axis=1),
        skipped=screening.skipped | _unpooled(reference, current, settings) | parts,
        segments=_segments(settings, [levels[order] for levels in segments], n),
        design=design,
        seed=seed,
    )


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


def _unpooled(reference: Sample, current: Sample, settings: Settings) -> dict[str, str]:
    shared = match_names(reference.frame.columns, current.frame.columns).values()
    extra = sorted(set(current.frame.columns) - set(shared))
    ignored = dict.fromkeys(settings.columns.ignore, "ignored")
    return dict.fromkeys(extra, "only in the current window") | ignored


def require_rows(reference: Sample, current: Sample) -> None:
    """Refuse a window too short to test."""
    problems = []
    for name, sample in (("reference", reference), ("current", current)):
        if (rows := len(sample.frame)) < FEWEST_ROWS:
            remedy = f"check that the data arrived, or widen windows.{name}"
            problems.append(
                f"the {name} window has {rows} rows and {FEWEST_ROWS} are needed; "
                + (remedy if sample.window else "give it more")
            )
    if problems:
        raise InsufficientData(*problems)


def _require_resolution(design: Design, alpha: float, units: Units) -> None:
    if design.smallest_pvalue <= alpha:
        return
    current = int(design.current.sum())
    counts = f"{design.bins - current} reference and {current} current"
    if units.name == "period":
        found = f"{counts} periods"
        remedy = "lengthen the reference, or shorten the period if those in a row are unrelated"
    else:
        found, remedy = f"{counts} values of `{units.name}`", "choose a unit with more values"
    raise InsufficientData(
        f"{found} allow no p-value below {design.smallest_pvalue:.3g}, "
        f"and alpha is {alpha:g}; {remedy}"
    )


def _content_order(
    codes: Codes, reference_rows: int, labels: Integers | None, segments: list[pl.Series]
) -> Integers:
    """Each window's rows sorted by a hash of all that the tests see, so that file order is moot."""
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
