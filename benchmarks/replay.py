"""Replay real tables day by day, untouched and with a gross fault every eighth day.

    python -m benchmarks.replay --data DIR [--faults held-back] [--history 14] [--seed 3]

Each monitor's config names only its source and time column. The figures are what the person on
call is told: alerts on the untouched table, and faults alerted that day with the right cause first.
"""

import argparse
from collections import defaultdict
from datetime import UTC, datetime, time, timedelta
from itertools import product
from pathlib import Path
from tempfile import TemporaryDirectory

import polars as pl

from benchmarks.stream_faults import HELD_BACK, TUNED_ON, with_faults
from tidegauge.backtest import backtest
from tidegauge.config.monitor import Monitor
from tidegauge.results import TABLE_KINDS

TABLES = {
    "hotel": ("streams/hotel.parquet", "t"),
    "pollution": ("streams/pollution.parquet", "t"),
    "retail": ("streams/retail.parquet", "t"),
    "flights": ("flights.parquet", "time_hour"),
    "bike": ("bike_sharing_hourly.parquet", "timestamp"),
    "seoul": ("raw/seoul_bikes.csv", "t"),
    "air": ("raw/air_quality_uci.csv", "t"),
}
FAULTS = {"usual": TUNED_ON, "held-back": HELD_BACK}
DAY = timedelta(days=1)


def load(folder, name):
    file, column = TABLES[name]
    if name == "seoul":
        table = pl.read_csv(folder / file, encoding="utf8-lossy", infer_schema_length=None)
        day = pl.col("Date").str.to_datetime("%m/%d/%y")
        return table.with_columns(t=day + pl.duration(hours="Hour")).drop("Date"), column
    if name == "air":
        options = {"separator": ";", "decimal_comma": True, "infer_schema_length": None}
        table = pl.read_csv(folder / file, columns=range(15), **options).drop_nulls("Time")
        moment = pl.concat_str("Date", "Time").str.to_datetime("%d/%m/%Y%H.%M.%S")
        table = table.with_columns(pl.selectors.numeric().replace(-200, None), t=moment)
        return table.drop("Date", "Time"), column
    return pl.read_parquet(folder / file), column


def replay(table, column, first, days):
    """The checks of the days from ``first``, by their dates."""
    start = datetime.combine(first, time.min, UTC)
    last = min(start + days * DAY, datetime.combine(table[column].max().date(), time.min, UTC))
    with TemporaryDirectory() as folder:
        table.write_parquet(path := f"{folder}/rows.parquet")
        config = {"name": "replay", "source": {"path": path}, "time_column": column}
        outcome = backtest(Monitor.parse(config), start + DAY, last, trials=0)
    return {(check.as_of - DAY).date(): check for check in outcome.checks}


def is_told(check):
    return check.alert not in (None, "recovered", "reminder")


def is_named(check, columns):
    """Whether the first cause is one of the columns or, with none, the table as a whole."""
    whole = bool(check.findings) and check.findings[0].kind in TABLE_KINDS
    if whole or not columns:
        return whole and not columns
    if check.status == "invalid_data":
        return check.summary.split("`")[1] in columns
    return bool(check.findings) and check.findings[0].columns[0] in columns


def monitors(table, column, given):
    """The rows of each new monitor, and the day of its first check."""
    start, end, date = (
        table[column].min().date(),
        table[column].max().date(),
        pl.col(column).dt.date(),
    )
    while (first := start + given.history * DAY) < end:
        yield table.filter(date >= start), first
        start += (given.restart or 10_000) * DAY


def untouched(name, table, column, given):
    """The alerts a year."""
    checks = {}
    for rows, first in monitors(table, column, given):
        checks |= replay(rows, column, first, given.days)
    told = {day: check for day, check in checks.items() if is_told(check)}
    drift, rate = sum(c.status == "drift" for c in checks.values()), 365 * len(told) / len(checks)
    print(
        f"{name}: {rate:.1f} alerts a year ({len(told)} in {len(checks)} days; {drift} are drift)"
    )
    for day, check in told.items() if given.verbose else ():
        print("   ", day, check.alert, check.summary)
    return rate


def planted(table, column, kinds, given):
    """Each fault's kind, and whether it was told that day with the right cause first."""
    for k, (rows, first) in enumerate(monitors(table, column, given)):
        faulty, plan = with_faults(rows, column, kinds, first, given.seed + 1000 * k)
        checks = replay(faulty, column, first, given.days)
        for day, kind, columns in (each for each in plan if each[0] in checks):
            found = is_told(checks[day]) and is_named(checks[day], columns)
            if given.verbose and not found:
                print("    missed", day, kind, columns, checks[day].alert, checks[day].summary)
            yield kind, found


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=list(TABLES), choices=TABLES)
    parser.add_argument("--faults", nargs="+", default=["none", "usual"], choices=["none", *FAULTS])
    parser.add_argument("--history", type=int, default=90, help="days before the first check")
    parser.add_argument("--days", type=int, default=1000, help="the most that a monitor checks")
    parser.add_argument("--restart", type=int, help="start a new monitor every so many days")
    parser.add_argument("--seed", type=int, default=3)
    parser.add_argument("--verbose", action="store_true")
    given, rates, outcomes = parser.parse_args(), [], defaultdict(list)
    for name, faults in product(given.tables, given.faults):
        table, column = load(given.data, name)
        if faults == "none":
            rates.append(untouched(name, table, column, given))
            continue
        for kind, found in planted(table, column, FAULTS[faults], given):
            for key in (faults, f"{faults}, {name}", f"{faults}: {kind}"):
                outcomes[key].append(found)
    if rates:
        print(f"mean: {sum(rates) / len(rates):.1f} alerts a year")
    for key, found in sorted(outcomes.items()):
        print(f"{key}: {sum(found)} of {len(found)} told and named")


if __name__ == "__main__":
    main()
