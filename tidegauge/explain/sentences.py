"""Changes in plain words."""

import numpy as np
import polars as pl

from tidegauge.encoding.levels import factorise
from tidegauge.encoding.rare import COMMON_ROWS
from tidegauge.explain.effects import Effect
from tidegauge.explain.formatting import percents, quoted
from tidegauge.explain.numbers import most_moved
from tidegauge.results import Finding, FindingKind, Severity, most_severe, severity_of

Described = tuple[FindingKind, str]


def headline(
    severity: Severity | None, pvalue: float, effect: Effect, findings: list[Finding]
) -> str:
    """The verdict in a sentence. ``severity`` is None when there is no drift."""
    if severity is None:
        return f"No drift (p = {pvalue:.2g})."
    opening = f"{severity.title()} drift"
    if severity == "negligible":  # Few rows may leave room for much more.
        most = severity_of(effect.interval[1])
        opening = "Drift, but negligible" if most == severity else f"Drift, negligible to {most}"
    first, largest = findings[0], most_severe(findings)
    more = f", and {len(findings) - 1} more" if len(findings) > 1 else ""
    opening += ", which looks like a broken pipeline" * first.broken_pipeline
    if first.severity == severity:
        return f"{opening} (p = {pvalue:.2g}, effect {effect.size:.2g}). {first.sentence}{more}."
    return (
        f"{opening} (p = {pvalue:.2g}). {first.sentence} ({first.severity}, effect "
        f"{first.effect:.2g}){more}, the largest in `{largest.columns[0]}` ({severity}, effect "
        f"{largest.effect:.2g})."
    )


def describe_joint(columns: tuple[str, ...]) -> Described:
    """Describe a change that no one column or pair accounts for."""
    listed = ", ".join(f"`{name}`" for name in columns[:3])
    if len(columns) == 1:
        return "joint", f"{listed}: its content changed"
    return "joint", f"Several columns changed together, most of all {listed}"


def describe_levels(before: pl.Series, after: pl.Series, noun: str = "level") -> Described:
    """Name the level whose share moved most for its size. All rare levels count as one."""
    before, after = before.drop_nulls(), after.drop_nulls()
    levels, index = factorise(pl.concat([before, after]))
    index = np.where(np.bincount(index)[index] < COMMON_ROWS, 0, index)
    old, new = (
        np.bincount(window, minlength=len(levels) + 1) / max(len(window), 1)
        for window in np.split(index, [len(before)])
    )
    most = most_moved(old, new)
    was, now, distinct = old[most], new[most], (before.n_unique(), after.n_unique())
    if was == now or (abs(now - was) < 0.01 and max(distinct) > 200):
        return "levels", "its rare {}s changed ({:,} distinct to {:,})".format(noun, *distinct)
    if not most:
        return "levels", f"rare {noun}s from {percents(was, now)}"
    if not was:
        return "new_level", f"new {noun} {quoted(levels[most - 1])}, {percents(now)}"
    return "levels", f"{noun} {quoted(levels[most - 1])} from {percents(was, now)}"


def describe_tags(before: pl.Series, after: pl.Series) -> Described:
    """As for levels, with shares of all the tags in the lists. It says so if most are new."""
    before, after = before.explode().drop_nulls(), after.explode().drop_nulls()
    kind, text = describe_levels(before, after, "tag")
    new = len(after.filter(~after.is_in(before.unique().implode()))) / max(len(after), 1)
    return kind, f"{percents(new)} of its tags are new ({text})" if new > 0.5 else text
