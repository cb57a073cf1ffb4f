"""Gross faults to put into one day of a real table. Each picks a column that it would harm."""

from collections.abc import Callable
from dataclasses import dataclass
from datetime import timedelta

import numpy as np
import polars as pl


@dataclass(frozen=True)
class Day:
    """One day's rows, the day before's, and the whole table's columns by what they hold."""

    rows: pl.DataFrame
    before: pl.DataFrame
    time: str
    numbers: list[str]
    words: list[str]
    tied: list[tuple[str, str]]
    rng: np.random.Generator

    def pick(self, names):
        """A column that has values today, and more than one."""
        varied = [n for n in names if self.rows[n].drop_nulls().n_unique() > 1]
        return str(self.rng.choice(varied)) if varied else None

    def some(self, share, name, value):
        count = max(round(share * len(self.rows)), 1)
        chosen = pl.Series(self.rng.permutation(len(self.rows)) < count)
        return self.rows.with_columns(pl.when(chosen).then(value).otherwise(name).alias(name))


Faulty = tuple[pl.DataFrame, set[str]] | None
"""The day's new rows and the columns that count as naming the fault: none for the whole table."""


def _in_numbers(change: Callable[[pl.Expr], pl.Expr], share: float = 1):
    def fault(day: Day) -> Faulty:
        name = day.pick(day.numbers)
        return name and (day.some(share, name, change(pl.col(name))), {name})

    return fault


def _in_words(change: Callable[[pl.Expr, list[str]], pl.Expr]):
    def fault(day: Day) -> Faulty:
        if name := day.pick(day.words):
            counts = day.rows[name].drop_nulls().value_counts()
            levels = counts.sort("count", name, descending=True)[name].to_list()
            return day.some(1, name, change(pl.col(name), levels)), {name}
        return None

    return fault


def _nulls(day: Day) -> Faulty:
    name = day.pick(day.numbers + day.words)
    return name and (day.some(0.3, name, pl.lit(None)), {name})


def _stuck(day: Day) -> Faulty:
    name = day.pick(day.numbers + day.words)
    return name and (day.some(1, name, pl.col(name).drop_nulls().first()), {name})


def _swapped(day: Day) -> Faulty:
    a = day.pick(day.numbers)
    b = day.pick([name for name in day.numbers if name != a])
    return a and b and (day.rows.with_columns(pl.col(a).alias(b), pl.col(b).alias(a)), {a, b})


def _shuffled(day: Day) -> Faulty:
    if not day.tied:
        return None
    a, b = day.rng.permutation(day.tied[day.rng.integers(len(day.tied))]).tolist()
    return day.rows.with_columns(day.rows[a].gather(day.rng.permutation(len(day.rows)))), {a, b}


def _stale(day: Day) -> Faulty:
    moved = day.before.with_columns(pl.col(day.time) + timedelta(days=1))
    return (moved, set()) if len(moved) >= 20 else None


def _early_rows(day: Day) -> Faulty:
    time = pl.col(day.time)
    kept = day.rows.filter(time <= time.quantile(0.5))
    return (kept, set()) if len(kept) < 0.7 * len(day.rows) else None


TUNED_ON = {
    **{f"x{k}": _in_numbers(lambda x, k=k: x * k) for k in (100, 0.01, 60, 2.2)},
    "30% nulls": _nulls,
    "30% sentinels": _in_numbers(lambda _: pl.lit(-999.0), 0.3),
    "stuck": _stuck,
    "level renamed": _in_words(lambda x, levels: x.replace(levels[0], f"{levels[0]}_v2")),
    "level merged": _in_words(lambda x, levels: x.replace(levels[0], levels[1])),
    "columns swapped": _swapped,
    "tied column shuffled": _shuffled,
    "1% absurd": _in_numbers(lambda x: (x.abs() + 1) * 1e6, 0.01),
    "85% of rows lost": lambda day: (day.rows.filter(day.rng.random(len(day.rows)) > 0.85), set()),
    "loaded twice": lambda day: (pl.concat([day.rows, day.rows]), set()),
    "stale day": _stale,
}
HELD_BACK = {
    "sign flipped": _in_numbers(lambda x: -x),
    "half zeros": _in_numbers(lambda _: pl.lit(0.0), 0.5),
    "offset of 273": _in_numbers(lambda x: x + 273.15),
    "logarithm taken": _in_numbers(lambda x: x.abs().log1p()),
    "10% in cents": _in_numbers(lambda x: x * 100, 0.1),
    "x1.6, in whole numbers": _in_numbers(lambda x: (x * 1.6).round()),
    "letter case": _in_words(lambda x, _: x.str.to_titlecase() + " "),
    "half the day missing": _early_rows,
    "a third loaded twice": lambda day: (pl.concat([day.rows, day.rows[::3]]), set()),
}


def with_faults(table, time, kinds, first, seed, every=8):
    """The table with a fault every few days from ``first``, and each one's day, kind and columns.

    A day needs 20 rows to take one. Columns of numbers have over 12 values and are seldom zero, and
    tied ones have a rank correlation above 0.8 within days.
    """
    rng, date = np.random.default_rng(seed), pl.col(time).dt.date()
    table = table.with_columns(pl.selectors.numeric().cast(pl.Float64))
    daily = table.group_by(date).agg(pl.all().n_unique().name.suffix("_")).drop(time).median()
    varied = [c for c in table.drop(time) if daily[f"{c.name}_"][0] > 2]
    numbers = [
        c.name for c in varied if c.dtype.is_float() and c.n_unique() > 12 and (c == 0).mean() < 0.5
    ]
    words = [c.name for c in varied if c.dtype == pl.String and c.n_unique() <= 200]
    ranks = (pl.col(numbers).rank() / (pl.len() + 1) - 0.5).over(date)
    ties = table.drop_nulls(numbers).select(ranks).corr().to_numpy()
    tied = [(numbers[a], numbers[b]) for a, b in np.argwhere(np.triu(np.abs(ties), 1) > 0.8)]
    days = {key[0]: rows for key, rows in table.group_by(date)}
    planted, queue, moment = [], [], first
    while moment < max(days):
        rows, before = (days.get(moment - timedelta(k), table.clear()) for k in (0, 1))
        if len(rows) >= 20:
            faulty = None
            while not faulty:
                queue = queue or rng.permutation(list(kinds)).tolist()
                faulty = kinds[kind := queue.pop()](
                    Day(rows, before, time, numbers, words, tied, rng)
                )
            days[moment] = faulty[0]
            planted.append((moment, kind, faulty[1]))
        moment += timedelta(every)
    return pl.concat([days[key] for key in sorted(days)]), planted
