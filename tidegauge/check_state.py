"""What the steps of a comparison hand to each other, and to the report and the log."""

from __future__ import annotations

import math
import threading
from collections.abc import Collection
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Self

import numpy as np
import polars as pl
from numpy.typing import NDArray

from tidegauge.config.settings import Settings
from tidegauge.detectors import Evidence
from tidegauge.detectors.design import Design
from tidegauge.detectors.features import CodedFeatures
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.pretraining.cells import Cells
from tidegauge.encoding import Encoding
from tidegauge.history import Assessment, Timeline
from tidegauge.history.timeline import FEWEST_PERIODS
from tidegauge.performance.scored import Scored
from tidegauge.results import Result, Segment, WindowSummary
from tidegauge.schema import Schema
from tidegauge.windows import FEWEST_ROWS, Periods, Window

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

_FEWEST_PERIODS = 6
_ENCODING = threading.Lock()


@dataclass(frozen=True, kw_only=True)
class Sample:
    """The rows read for one window.

    Attributes
    ----------
    seen
        How many rows the window has; more than the frame when it was sampled.
    positions
        Where each row of a sampled frame stood among those seen.
    strays
        The cells that do not fit their column's type, which ``frame`` has as nulls.
    stored
        The columns that the source keeps in another type, as it keeps them, for the user's rules.
    """

    frame: pl.DataFrame
    seen: int
    window: Window | None = None
    positions: NDArray[np.int64] | None = None
    strays: dict[str, pl.Series] = field(default_factory=dict)
    stored: dict[str, pl.Series] = field(default_factory=dict)

    def filter(self, keep: pl.Series) -> Self:
        rows = keep.arg_true().to_numpy().astype(np.int64)
        return replace(
            self,
            frame=self.frame.filter(keep),
            positions=rows if self.positions is None else self.positions[rows],
            strays={name: cells.filter(keep) for name, cells in self.strays.items()},
            stored={name: cells.filter(keep) for name, cells in self.stored.items()},
        )


@dataclass(frozen=True)
class Samples:
    """Both windows, typed by their schema, and how to compare them.

    Attributes
    ----------
    from_frame
        Whether the rows are a caller's, which no later check can read again.
    profiles_only
        Whether the reference has no rows, since only its stored profiles are at hand.
    awaits_history
        Whether there can be no verdict until more periods have been profiled.
    """

    reference: Sample
    current: Sample
    schema: Schema
    settings: Settings
    periods: Periods
    seed: int
    timeline: Timeline | None = None
    scored: Scored | None = None
    from_frame: bool = False
    profiles_only: bool = False
    awaits_history: bool = False

    @property
    def has_history(self) -> bool:
        """Whether the verdict comes from the table's own history."""
        return self.timeline is not None and self.timeline.is_long_enough

    @property
    def late_targets(self) -> list[str]:
        """The targets that the current window lacks, or has for fewer rows than the reference."""
        before, after, late = self.reference.frame, self.current.frame, []
        for name in self.settings.columns.target:
            if name in before and len(before) and len(after):
                usual = before[name].count() / len(before)
                least = usual - 2 * math.sqrt(usual * (1 - usual) / len(after))
                late += [name] * (name not in after or after[name].count() < least * len(after))
        return late

    def without_columns(self, names: Collection[str]) -> Self:
        """As if neither window had those columns."""
        reference, current = (
            replace(side, frame=pl.DataFrame([c for c in side.frame if c.name not in names]))
            for side in (self.reference, self.current)
        )
        columns = {n: column for n, column in self.schema.columns.items() if n not in names}
        schema = self.schema.having(columns=columns)
        return replace(self, reference=reference, current=current, schema=schema)

    def without_periods(self, numbers: Collection[int]) -> Self:
        """Without the rows of those periods, in each window that has enough others."""
        windows = {}
        for side, fewest in (("reference", 2 * FEWEST_PERIODS), ("current", 1)):
            sample = getattr(self, side)
            if numbers and (periods := self._row_periods(sample)) is not None:
                keep = ~periods.is_in(list(numbers)).fill_null(False)
                if keep.sum() >= FEWEST_ROWS and periods.filter(keep).n_unique() >= fewest:
                    windows[side] = sample if keep.all() else sample.filter(keep)
        return replace(self, **windows)

    def share_of_reference(self, numbers: Collection[int]) -> float:
        """The share of the reference's rows that lie in those periods."""
        if not numbers or (periods := self._row_periods(self.reference)) is None:
            return 0
        return int(periods.is_in(list(numbers)).sum()) / max(len(periods), 1)

    def _row_periods(self, sample: Sample) -> pl.Series | None:
        """The number of each row's period, or None if the rows have no times."""
        time = self.time_column
        if not time or sample.frame.schema.get(time) != pl.Datetime:
            return None
        return self.periods.index(sample.frame[time].alias("time"))

    @property
    def time_column(self) -> str | None:
        """The event time, unless the reference lacks it, as a training file may."""
        time = self.schema.time_column
        return time if time is not None and time in self.reference.frame else None

    @property
    def are_enough(self) -> bool:
        """Whether the schema was inferred from enough rows and periods to be kept."""
        if self.profiles_only:
            return len(self.current.frame) >= FEWEST_ROWS
        before, time = self.reference.frame, self.time_column
        periods = self.periods.index(before[time].alias("time")).n_unique() if time else None
        enough = min(len(before), len(self.current.frame)) >= FEWEST_ROWS
        return enough and (periods is None or periods >= _FEWEST_PERIODS)


@dataclass(frozen=True, kw_only=True)
class Prepared:
    """Both windows, pooled, encoded and split into bins.

    Attributes
    ----------
    raw
        The reference's rows, then the current window's, sharing the memory of the tables read.
    order
        The raw row behind each pooled row. Within each window it depends on the rows' content
        alone, and every other per-row array here follows it.
    reference_rows
        How many of the pooled rows are the reference's.
    positions
        Where each pooled row stood in its own window.
    settings
        As given, with ``time_column`` and ``unit`` resolved.
    periods
        How time is cut, if there is a time column. ``raw`` holds that column zoned.
    codes
        Variables x rows: each of ``encoding.variables`` as a small integer.
    cells
        The sample that the autoencoder learns from.
    segments
        The pooled rows of each segment that is tested.
    """

    raw: pl.DataFrame
    order: NDArray[np.int64]
    reference_rows: int
    positions: NDArray[np.int64]
    reference: WindowSummary
    current: WindowSummary
    schema: Schema
    settings: Settings
    periods: Periods | None
    encoding: Encoding
    codes: NDArray[np.uint8]
    cells: Cells
    skipped: dict[str, str]
    segments: dict[Segment, NDArray[np.int64]]
    design: Design
    seed: int

    def values(self, name: str, label: str = "") -> pl.Series:
        """A watched column of the pooled rows, as it is tested, or its part with that label."""
        return self.encoding.values(self.raw, name, label).gather(self.order)

    def model_inputs(self, rows: NDArray[np.int64]) -> tuple[Tensor, Tensor]:
        """The features and the numbers of some pooled rows."""
        features = self.encoding.features(self.codes.take(rows, axis=1))
        numbers = self.encoding.numbers(self.raw[self.order[rows]])
        return torch.from_numpy(features), torch.from_numpy(numbers)

    def features(self) -> NDArray[np.float32]:
        """Rows x features, as the autoencoder and the joint detectors take them."""
        with _ENCODING:  # Two detectors may ask at once.
            return self._features

    def coded_features(self) -> CodedFeatures:
        """The same rows, each looked up when it is asked for."""
        with _ENCODING:
            return self._coded_features

    @cached_property
    def _coded_features(self) -> CodedFeatures:
        return CodedFeatures(self.codes, self.encoding.feature_table)

    @cached_property
    def _features(self) -> NDArray[np.float32]:
        return self.encoding.features(self.codes)


@dataclass(frozen=True, kw_only=True)
class CheckState:
    """A result with what led to it. Data that could not be tested has the result alone."""

    result: Result
    prepared: Prepared | None = None
    autoencoder: Autoencoder | None = None
    evidence: dict[str, Evidence] | None = None
    assessment: Assessment | None = None
    files: tuple[str, str] = ("", "")  # The reference and the current one, if compared by path.
