"""What a check takes from the monitor's earlier checks, and what it leaves for the next."""

from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

from pydantic import ValidationError

from tidegauge.check_state import Samples
from tidegauge.config.monitor import Monitor
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.monitor.acceptance import applies, with_accepted_reference
from tidegauge.monitor.baseline import with_held_reference
from tidegauge.monitor.following import Following, follow
from tidegauge.reading import Past
from tidegauge.reading.timelines import horizon
from tidegauge.reading.windows import settings_digest
from tidegauge.schema import Schema

LAGS_REMEMBERED, _FEWEST_LAGS = 60, 7


class Memory(NamedTuple):
    """The monitor after any acceptance and during any drift, with its schema and history."""

    monitor: Monitor
    schema: Schema | None
    past: Past
    following: Following


def recall(monitor: Monitor, as_of: datetime, *, backfill: bool = False) -> Memory:
    """What the check of the window that ends then starts from."""
    name, state, since = monitor.name, store.read_state(monitor.name), None
    outcomes = state.outcomes
    following = follow(monitor, as_of, outcomes, backfill=backfill)
    monitor, serving = following.monitor, following.serving
    if (accepted := state.acceptance) and applies(accepted, monitor, as_of, serving):
        monitor, since = with_accepted_reference(monitor, as_of, accepted), accepted.since
        outcomes = {end: found for end, found in outcomes.items() if end > accepted.after}
    monitor = with_held_reference(monitor, as_of, outcomes)
    bounds, schema = monitor.bounds(as_of), _stored_schema(name)
    first = bounds.periods.start(horizon(monitor, bounds)[0])
    profiles = store.read_profiles(name, settings_digest(monitor), first, as_of)
    past = Past(profiles=profiles, marks=store.read_marks(name), accepted=since, serving=serving)
    if monitor.performance:
        past = _with_label_lags(
            replace(past, first_checked=min(state.outcomes, default=None)), monitor, as_of
        )
    return Memory(monitor, schema, past, following)


def _stored_schema(name: str) -> Schema | None:
    try:
        return Schema.model_validate_json(text) if (text := store.load_schema(name)) else None
    except ValidationError:
        raise InputError(
            f"the store holds a damaged schema of {name}; delete its rows of tidegauge_schemas, "
            "and its next check infers a new one"
        ) from None


def _with_label_lags(past: Past, monitor: Monitor, as_of: datetime) -> Past:
    """With how late the labels ran at the monitor's recent checks."""
    first = as_of - LAGS_REMEMBERED * monitor.windows.current
    lags = store.read_label_lags(monitor.name, first=first, last=as_of - monitor.windows.period)
    usual = sorted(lags)[len(lags) * 3 // 4] if len(lags) >= _FEWEST_LAGS else None
    return replace(past, label_lag=lags[-1] if lags else None, usual_lag=usual)


def remember(monitor: Monitor, samples: Samples, past: Past, *, backfill: bool) -> None:
    """Store the schema and the new profiles, unless the windows were too small to infer from.

    A caller's frame cannot be read again, so its profiles are kept however small it is.
    """
    if samples.are_enough or samples.from_frame:
        store.save_profiles(monitor.name, settings_digest(monitor), past.news_in(samples.timeline))
    if samples.are_enough and not backfill:  # A backfill tells nobody of a new column.
        store.save_schema(monitor.name, samples.schema.model_dump_json())
