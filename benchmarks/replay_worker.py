"""Runs in the peers' own environment: which columns a peer flags on each of some days.

python replay_worker.py PEER TABLE TIME_COLUMN DAY...
"""

import json
import os
import resource
import sys
import warnings

os.environ["DO_NOT_TRACK"] = "1"
warnings.simplefilter("ignore")
resource.setrlimit(resource.RLIMIT_DATA, (6 * 2**30, 6 * 2**30))

import pandas as pd  # noqa: E402

DAY = pd.Timedelta(days=1)


def evidently(table, time, days):
    """``DataDriftPreset`` on tidegauge's default windows. It alarms when half the columns drift."""
    from evidently import Report
    from evidently.presets import DataDriftPreset

    for day in days:
        reference, current = (
            table[table[time].between(start, end, "left")].drop(columns=time)
            for start, end in ((day - 44 * DAY, day - 2 * DAY), (day, day + DAY))
        )
        if len(current):
            filled = current.columns[current.notna().any()]
            report = Report([DataDriftPreset()], include_tests=True)
            tests = report.run(current[filled], reference[filled]).dict()["tests"]
            failed = [test["metric_config"]["params"] for test in tests if test["status"] == "FAIL"]
            columns = [each["column"] for each in failed if "column" in each]
            yield day, len(columns) < len(failed), columns


def popmon(table, time, days):
    """Its rolling reference of daily histograms. It alarms on any red traffic light."""
    import popmon

    names = [name for name in table if name != time]
    settings = popmon.Settings(time_axis=time, reference_type="rolling")
    settings.comparison.window = 42
    settings.features = [f"{time}:{name}" for name in names]
    table = table[table[time] < max(days) + DAY]
    metrics = popmon.df_stability_metrics(
        table, settings, time_width="1d", time_offset="2000-01-01"
    )
    reds = pd.DataFrame({name: metrics["alerts"][name]["n_red"] for name in names})
    reds.index = pd.DatetimeIndex(reds.index).floor("D")
    for day in reds.index.intersection(days):
        columns = [name for name in names if reds.loc[day, name] > 0]
        yield day, bool(columns), columns


if __name__ == "__main__":
    peer, path, time, *dates = sys.argv[1:]
    rows = pd.read_parquet(path)
    rows[time] = rows[time].dt.tz_localize(None).dt.as_unit("ns")
    found = {"evidently": evidently, "popmon": popmon}[peer](rows, time, pd.to_datetime(dates))
    print(json.dumps({f"{day:%F}": [alarm, columns] for day, alarm, columns in found}))
