"""Each row's role in a check of the model: current, baseline, or training for the estimator."""

import math
from dataclasses import dataclass
from datetime import datetime, timedelta

import numpy as np
import polars as pl

from tidegauge.detectors.design import Floats, Mask
from tidegauge.performance.arrival import Arrival
from tidegauge.windows import FEWEST_ROWS, Periods, Window

FIRST_WINDOWS = 7
_COMPLETE = 0.9


@dataclass(frozen=True, kw_only=True)
class Timing:
    """The time ranges that a check of the model uses.

    Attributes
    ----------
    windows
        Time cut into windows, of which the current one is number -1.
    is_sample
        True for two tables that are compared once. All of the served rows are then current.
    served, whole_since
        The time range of the monitor's rows that are read, and the time from which none may be
        dropped by sampling.
    reference, gap
        The time range of the reference, if it comes from the served rows. A rolling one has a
        ``gap``, and moves back if the labels are later than that gap.
    since
        Served rows before this time are never part of the baseline.
    pending, hides
        The time range whose labels are not due yet, and whether those labels are hidden entirely.
    usual_lag
        The label lag that nearly all of the monitor's checks have stayed within.
    version, promoted
        The registered version of the model, and the start of the first window checked under it.
    """

    windows: Periods | None = None
    is_sample: bool = False
    served: Window | None = None
    whole_since: datetime | None = None
    reference: Window | None = None
    gap: timedelta | None = None
    since: datetime | None = None
    pending: Window | None = None
    hides: bool = False
    usual_lag: timedelta | None = None
    version: str | None = None
    promoted: datetime | None = None

    def ages(self, times: pl.Series) -> Floats:
        """How many windows before the current one each time lies. Later ones have NaN."""
        if not self.windows:
            return np.full(len(times), np.nan)
        ages = -1 - self.windows.index(times).cast(pl.Float64).to_numpy()
        return np.where(ages >= 0, ages, np.nan)

    def window(self, age: int) -> Window:
        assert self.windows
        return Window(((self.windows.start(-age - 1), self.windows.start(-age)),))


@dataclass(frozen=True, kw_only=True)
class Roles:
    """Each row's age, as ``Timing.ages`` gives it, and what the row is used for.

    Attributes
    ----------
    served
        The rows from the monitor's source, and not from a separate reference.
    known
        The earlier rows whose labels were due and have arrived.
    standard
        The known rows that form the baseline which the model is compared with.
    stands_in
        True if the reference has no such rows, so the first labelled windows are the baseline.
    teaches
        The known rows that this model version scored. The estimator learns from them.
    decides
        The current rows whose labels are due and have arrived, if there are enough for a verdict.
    lag
        How long before the window's end the labels were last complete.
    overdue
        The ages of the latest windows whose labels should have arrived but have not.
    promoted
        The age of the first window under this version, which the last version may have scored.
    """

    ages: Floats
    served: Mask
    known: Mask
    standard: Mask
    stands_in: bool
    teaches: Mask
    decides: Mask
    lag: timedelta | None
    overdue: range
    promoted: int | None


def assign_roles(labelled: Mask, times: pl.Series, served: Mask, timing: Timing) -> Roles:
    """The roles of rows that the model has scored."""
    ages = timing.ages(times)
    ages[~served & (ages == 0)] = np.nan
    if timing.is_sample:
        ages[served] = 0
    dated, length = served & ~np.isnan(ages), timing.windows and timing.windows.length
    arrival = Arrival.of(ages[dated], labelled[dated])
    lag = length * arrival.lag if length and arrival.lag is not None else None
    if timing.pending:
        pending, delay = holds(timing.pending, times), timing.pending.end - timing.pending.start
    else:
        pending, delay = ages < (arrival.lag or 0), lag or timedelta(0)
    known = labelled & ~(served & pending) & (ages != 0)

    eligible = known & served
    if timing.since:
        eligible &= (times >= timing.since).fill_null(False).to_numpy()
    standard = known & ~served
    if timing.reference:
        back = timedelta(0) if timing.gap is None else max(delay - timing.gap, timedelta(0))
        spans = tuple((start - back, end - back) for start, end in timing.reference.spans)
        standard = eligible & holds(Window(spans), times)
    if stands_in := standard.sum() < FEWEST_ROWS:
        standard = eligible & np.isin(ages, np.unique(ages[eligible & dated])[-FIRST_WINDOWS:])

    teaches, promoted = known.copy(), None
    if timing.promoted:
        promoted = int(np.nan_to_num(timing.ages(pl.Series([timing.promoted]))[0]))
        teaches &= ~(served & (ages >= promoted))
    if (own := times.filter(known & ~served)).count():  # The reference was drawn from these rows.
        teaches &= ~(served & times.is_between(own.min(), own.max()).fill_null(False).to_numpy())

    usual = labelled[~served].mean() if timing.is_sample and known.any() else arrival.usual_share
    due = (
        (ages == 0) & ~pending if timing.pending else _up_to_last_label(ages == 0, labelled, times)
    )
    is_enough = (
        2 * due.sum() >= arrival.rows[0] and labelled[due].sum() >= _COMPLETE * usual * due.sum()
    )
    limit = delay if timing.pending else None
    if not timing.pending and length and timing.usual_lag is not None:
        limit = 2 * (timing.usual_lag + length)
    overdue = (
        arrival.overdue(math.ceil(limit / length)) if length and limit is not None else range(0)
    )
    return Roles(
        ages=ages,
        served=served,
        known=known,
        standard=standard,
        stands_in=bool(stands_in),
        teaches=teaches,
        decides=due & labelled & is_enough,
        lag=lag,
        overdue=overdue,
        promoted=promoted,
    )


def _up_to_last_label(current: Mask, labelled: Mask, times: pl.Series) -> Mask:
    """The current rows up to the latest that has a label."""
    last = times.filter(current & labelled).max()
    return current if last is None else current & (times <= last).fill_null(True).to_numpy()


def holds(window: Window, times: pl.Series) -> Mask:
    """Whether each of the times lies in the window."""
    inside = window.holds(pl.first()).fill_null(False)
    return times.to_frame().select(inside).to_series().to_numpy()
