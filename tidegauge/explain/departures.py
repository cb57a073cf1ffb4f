"""Findings from the history's departures: in a column, in a pair, or in the table as a whole."""

import math

import numpy as np

from tidegauge.check_state import Samples
from tidegauge.dtypes import as_text, unnamed
from tidegauge.encoding.rare import COMMON_ROWS
from tidegauge.explain.departed_column import DepartedColumn
from tidegauge.explain.diagnosis import Diagnosis
from tidegauge.explain.formatting import percents
from tidegauge.history import Assessment, Departure, Timeline
from tidegauge.history.metrics import from_arcsine, from_tie_scale
from tidegauge.history.profiles import level_hashes
from tidegauge.history.profiling import as_numbers
from tidegauge.history.tail import tail_pvalue
from tidegauge.results import Finding, Segment
from tidegauge.windows import Window

_MOST_FINDINGS = 100
_TABLE_METRICS = ("stale", "repeated", "empty", "rows", "gap")


def explain_departures(assessment: Assessment, samples: Samples) -> list[Finding]:
    """A finding for each cause."""
    causes = assessment.departures[:_MOST_FINDINGS]
    return [_finding(departures, assessment.timeline, samples) for departures in causes]


def _finding(departures: list[Departure], timeline: Timeline, samples: Samples) -> Finding:
    lead, periods = departures[0], timeline.periods
    names, segment = lead.metric.columns, _segment(departures, samples)
    if len(names) == 1:
        cause = DepartedColumn(departures, samples, segment).cause()
    else:
        cause = _of_pair(lead) if names else _of_table(departures, timeline, samples)
    sentence, effect, since = cause.sentence, min(max(cause.effect, 0), 1), lead.since
    if lead.question == "sudden" and max(timeline.profiles) > timeline.first_current:
        span = periods.start(lead.at), periods.start(lead.at + 1)
        sentence += f" ({Window((span,)).label(periods.timezone)})"
    while since - 1 in timeline.faulty:  # Those periods were not judged.
        since -= 1
    margin = 1.96 * math.sqrt(effect * (1 - effect) / max(samples.current.seen, 1))
    return Finding(
        columns=names or (samples.schema.time_column or "",),
        kind=cause.kind,
        sentence=sentence,
        pvalue=tail_pvalue(max(d.score for d in departures), samples.settings.alpha),
        effect=effect,
        effect_interval=(max(effect - margin, 0), min(effect + margin, 1)),
        role=samples.settings.columns.role_of(*names),
        segment=segment,
        since=periods.start(since),
        broken_pipeline=cause.broken_pipeline or lead.at in timeline.faulty,
    )


def _segment(departures: list[Departure], samples: Samples) -> Segment | None:
    """The segment that departed most, if the column's change is confined to few like it."""
    keys = [d.metric.segment for d in departures if d.score > departures[0].score / 3]
    for name, level in dict.fromkeys(filter(None, keys)):
        if name in samples.current.frame:
            values = unnamed(samples.current.frame, name)
            hashes, own = level_hashes(as_numbers(values)), as_text(values)
            departed = {key[1] for d in departures if (key := d.metric.segment) and key[0] == name}
            share = np.isin(hashes, list(departed)).mean()
            if share < (0.9 if len(departed) == 1 else 0.5) and sum(hashes == level) >= COMMON_ROWS:
                return Segment(column=name, value=own.filter(hashes == level)[0])
    return None


def _of_table(departures: list[Departure], timeline: Timeline, samples: Samples) -> Diagnosis:
    newest = [d for d in departures if d.since == departures[0].since]
    lead = min(newest, key=lambda departure: _TABLE_METRICS.index(departure.metric.name))
    profile, name = timeline.profiles.get(lead.at), lead.metric.name
    if profile is None:
        return Diagnosis(
            "missing_rows", "Rows are missing: there are none, where some are usual", 1
        )
    if name == "stale":
        share = from_arcsine(lead.value)
        sentence = f"The data is stale: {percents(share)} of it copies an earlier period"
        return Diagnosis("stale", sentence, share)
    if name == "repeated":
        sentence = f"Rows were loaded more than once: {percents(profile.repeated)} have a copy"
        return Diagnosis("repeated_rows", sentence, profile.repeated / 2)
    if name == "gap":
        gaps = percents(lead.forecast, lead.value)
        sentence = f"Rows are missing or mistimed: the longest gap went from {gaps} of the period"
        return Diagnosis("missing_rows", sentence, lead.value - lead.forecast)
    usual, time = math.exp(lead.forecast), samples.schema.time_column or ""
    counts = f"{profile.rows:,}, where about {usual:,.0f} are usual"
    if profile.rows > usual:
        sentence = f"There are more rows than usual: {counts}"
        return Diagnosis("extra_rows", sentence, 1 - usual / profile.rows, broken_pipeline=False)
    if time in samples.current.frame and (untimed := samples.current.frame[time].null_count()):
        counts += f", and {untimed:,} rows have no time"
    return Diagnosis("missing_rows", f"Rows are missing: {counts}", 1 - profile.rows / usual)


def _of_pair(lead: Departure) -> Diagnosis:
    """The world may loosen a tie, but seldom cuts one."""
    first, second = lead.metric.columns
    was, now = from_tie_scale(lead.forecast), from_tie_scale(lead.value)
    cut = now < 0.3 * was
    verb = f"no longer follows `{second}`" if cut else f"follows `{second}` less closely"
    measure = "strength of their rank correlation"
    if lead.metric.name == "agreement":
        measure = "agreement beyond chance"
    sentence = f"`{first}` {verb}: {measure} {was:.2f} to {round(now, 2) + 0:.2f}"
    return Diagnosis("relationship", sentence, (was - now) / 2, broken_pipeline=cut)
