"""Estimated performance on real tables in their real order, beside NannyML.

python -m benchmarks.performance --data DIR --nannyml PYTHON --cache DIR
"""

import argparse
import json
import subprocess
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import polars as pl

from benchmarks import performance_tables as tables
from benchmarks.trials import print_table
from tidegauge.performance import estimation
from tidegauge.performance.metrics import realized
from tidegauge.performance.outcomes import Outcomes

FEWEST_ROWS = 20


def prepared(given, name, target):
    """A scored table, and NannyML's estimate and band by metric and window. Both are cached."""
    path = given.cache / f"{name}-{target}-{given.model}.parquet"
    if not path.exists():
        tables.scored(getattr(tables, name)(given.data), target, given.model).write_parquet(path)
    if not path.with_suffix(".json").exists():
        worker = Path(__file__).with_name("performance_worker.py")
        subprocess.run([given.nannyml, "-I", worker, path], check=True, stdout=subprocess.DEVNULL)
    return pl.read_parquet(path), json.loads(path.with_suffix(".json").read_text())


def outcomes_of(table):
    score = table["score"].to_numpy() if "score" in table.columns else None
    return Outcomes(
        classes=0 if score is None else 2,
        predicted=table["predicted"].to_numpy(),
        actual=table["actual"].to_numpy(),
        scores=None if score is None else np.column_stack([1 - score, score]),
    )


def estimate_window(table, window, *, labels):
    """As a check would: from the reference, and with ``labels`` from the windows before too."""
    windows, rng = table["window"].to_numpy(), np.random.default_rng(window)
    recent = (windows >= max(0, window - estimation.PAST_WINDOWS)) & (windows < window) & labels
    past = [
        rng.permutation(np.flatnonzero(part))[: estimation.MOST_PAST_ROWS // 2]
        for part in (windows < 0, recent)
    ]
    current = np.flatnonzero(windows == window)
    rows = table[np.sort(np.concatenate([*past, current]))]
    ages, outcomes = window - rows["window"].cast(pl.Float64).to_numpy(), outcomes_of(rows)
    hidden = replace(outcomes, actual=np.where(ages == 0, np.nan, outcomes.actual))
    features = rows.drop(tables.ROLES, strict=False)
    return estimation.estimate(hidden, features, ages, current_rows=len(current), seed=0)


def measure(table, peer, most):
    """By metric, the means over windows of errors, coverage and width."""
    sizes = table.filter(pl.col("window") >= 0)["window"].value_counts()
    windows = sizes.filter(pl.col("count") >= FEWEST_ROWS)["window"].sort().to_numpy()
    found, rng = defaultdict(list), np.random.default_rng(0)
    for window in windows[np.linspace(0, len(windows) - 1, min(most, len(windows))).astype(int)]:
        outcomes = outcomes_of(table.filter(window=window))
        late, blind = (estimate_window(table, window, labels=each) for each in (True, False))
        draws = [
            realized(outcomes[rows]) for rows in rng.choice(len(outcomes), (50, len(outcomes)))
        ]
        for name, truth in realized(outcomes).items():
            if name in peer:
                theirs, *band = peer[name][str(window)]
                low, high = late.intervals[name]
                row = {
                    "nannyml": abs(theirs - truth),
                    "late": abs(late.metrics[name] - truth),
                    "blind": abs(blind.metrics[name] - truth),
                    "floor": np.mean([abs(draw[name] - truth) for draw in draws if name in draw]),
                    "covered": low <= truth <= high,
                    "blind_covered": blind.intervals[name][0] <= truth <= blind.intervals[name][1],
                    "nannyml_covered": band[0] <= truth <= band[1],
                    "width": high - low,
                }
                found[name].append({key: float(value) for key, value in row.items()})
    return {name: summarise(pl.DataFrame(rows)) for name, rows in found.items()}


def summarise(rows):
    mean = rows.mean().row(0, named=True)
    return {
        "Windows": len(rows),
        "NannyML's error": mean["nannyml"],
        "Labels one late": mean["late"] / mean["nannyml"],
        "No new labels": mean["blind"] / mean["nannyml"],
        "Floor": mean["floor"] / mean["nannyml"],
        "Coverage": mean["covered"],
        "Width": mean["width"] / (2 * rows["late"].quantile(0.9, "linear")),
        "Coverage, no new labels": mean["blind_covered"],
        "NannyML's coverage": mean["nannyml_covered"],
    }


def report(metric, by_table):
    lines = []
    for title, group in {"tuned on": tables.TUNED_ON, "held out": tables.HELD_OUT}.items():
        if rows := {name: by_table[name] for name in group if name in by_table}:
            for name, row in rows.items():
                windows, error, *ratios = row.values()
                lines.append([name, windows, f"{error:.3g}", *(f"{x:.2f}" for x in ratios)])
            windows, _, *ratios = zip(*(row.values() for row in rows.values()), strict=True)
            means = (f"**{np.mean(x):.2f}**" for x in ratios)
            lines.append([f"**Mean, {title}**", sum(windows), "", *means])
    print_table([metric, *next(iter(by_table.values()))], lines)


def main():
    names = [*tables.TUNED_ON, *tables.HELD_OUT]
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--data", type=Path, required=True)
    parser.add_argument("--nannyml", type=Path, required=True, help="a Python that has it")
    parser.add_argument("--cache", type=Path, required=True)
    parser.add_argument("--tables", nargs="+", default=names, choices=names)
    parser.add_argument("--model", default=tables.MODELS[0], choices=tables.MODELS)
    parser.add_argument("--windows", type=int, default=60, help="the most, evenly spaced")
    given, results = parser.parse_args(), defaultdict(dict)
    given.cache.mkdir(parents=True, exist_ok=True)
    for name in given.tables:
        for target in ("label", "value"):
            for metric, row in measure(*prepared(given, name, target), given.windows).items():
                results[metric][name] = row
    for metric, by_table in results.items():
        report(metric, by_table)


if __name__ == "__main__":
    main()
