"""Hand real tables to ``tidegauge.check`` one day a call, beside a backtest of the same days.

    python -m benchmarks.own_task --data DIR [--days 86] [--faults none gross usual]

Both start with no history, and are compared from the 15th day. A fault comes every eighth day,
and counts as caught if that day alerts with its column, or the table, as the first cause.
Reports and MLflow are left out, since they take most of the time and decide nothing.
"""

import argparse
import os
from pathlib import Path
from tempfile import TemporaryDirectory
from unittest import mock

import polars as pl

import tidegauge
from benchmarks.replay import DAY, is_named, is_told, load, replay
from benchmarks.stream_faults import TUNED_ON, with_faults
from tidegauge.monitor import store

FAULTS = {
    "none": {},
    "gross": {name: TUNED_ON[name] for name in ("x100", "30% nulls")}
    | {"half lost": lambda day: (day.rows.filter(day.rng.random(len(day.rows)) > 0.5), set())},
    "usual": TUNED_ON,
}
UNCOUNTED_DAYS = 14


def one_day_a_call(table, column, days, name):
    """The stored checks, by their dates."""
    for day in days:
        rows = table.filter(pl.col(column).dt.date() == day)
        tidegauge.check({"name": name, "time_column": column}, rows, as_of=day + DAY)
    return {(check.as_of - DAY).date(): check for check in store.read_past(name, len(days))}


def describe(checks, counted, planted):
    alerts = sum(is_told(checks[day]) for day in counted)
    planted = [(checks[day], kind, columns) for day, kind, columns in planted if day in counted]
    missed = [kind for c, kind, columns in planted if not (is_told(c) and is_named(c, columns))]
    caught = f", caught {len(planted) - len(missed)} of {len(planted)}, missed {missed}"
    return f"{alerts} alerts{caught * bool(planted)}"


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--days", type=int, default=86)
    parser.add_argument("--tables", nargs="+", default=["hotel", "pollution", "retail"])
    parser.add_argument("--faults", nargs="+", choices=FAULTS, default=list(FAULTS))
    given = parser.parse_args()
    unlogged = dict.fromkeys(["keep", "open_run", "log"], lambda **_: None)
    with (
        TemporaryDirectory() as home,
        mock.patch.multiple("tidegauge.monitor.publishing", **unlogged),
    ):
        os.environ["TIDEGAUGE_HOME"] = home
        for faults in given.faults:
            for name in given.tables:
                table, column = load(given.data, name)
                days = [table[column].min().date() + k * DAY for k in range(given.days)]
                table = table.filter(pl.col(column).dt.date() <= days[-1] + DAY)
                counted, planted = days[UNCOUNTED_DAYS:], []
                if FAULTS[faults]:
                    table, planted = with_faults(table, column, FAULTS[faults], counted[0], seed=0)
                frames = one_day_a_call(table, column, days, f"{name} {faults}")
                print(name, faults, "check:", describe(frames, counted, planted), flush=True)
                whole = replay(table, column, days[7], len(days) - 7)
                print(name, faults, "backtest:", describe(whole, counted, planted), flush=True)


if __name__ == "__main__":
    main()
