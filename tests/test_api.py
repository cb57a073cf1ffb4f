"""``tidegauge.compare`` and ``tidegauge compare``."""

import json
import re
import subprocess
import sys

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegauge
from tests.tables import customers, days, quick, split
from tidegauge.config.detectors import Detectors
from tidegauge.errors import DeviceError, InputError


def numbers(result):
    return result.model_dump(include={"pvalue", "effect", "detectors", "findings", "columns"})


def test_the_order_of_rows_and_columns_does_not_matter():
    pair = split(days(35, 40, 0), 28)
    shuffled = (w.sample(fraction=1, shuffle=True, seed=1)[w.columns[::-1]] for w in pair)
    assert numbers(tidegauge.compare(*shuffled)) == numbers(tidegauge.compare(*pair))


def test_a_generator_gives_a_seed_that_repeats_the_result():
    pair = customers(200, 1), customers(200, 2)
    result = quick(*pair, rng=np.random.default_rng(7))
    assert quick(*pair, rng=result.seed) == result
    assert quick(*pair, rng=result.seed + 1).pvalue != result.pvalue


@pytest.mark.parametrize(
    "name",
    [
        pytest.param(name, marks=[pytest.mark.slow] * name.startswith("published"))
        for name in Detectors.model_fields
    ],
)
def test_each_detector_can_give_the_verdict_alone(name):
    current = customers(300, 2).with_columns(pl.col("price", "tax") * 3)
    result = tidegauge.compare(customers(300, 1), current, detectors=[name])
    assert list(result.detectors) == [name]
    assert result.status == "drift"
    assert result.findings[0].columns[0] in ("price", "tax")


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"time": "ag"}, "did you mean 'age'"),
        ({"segments": ["contry"]}, "did you mean 'country'"),
        ({"segmnts": ["country"]}, "unknown key 'segmnts', did you mean 'segments'"),
        ({"alpha": 5}, "alpha"),
        ({"permutations": 9}, "too few to reach a p-value"),
        ({"detectors": ["cct"]}, "did you mean 'ctt'"),
        ({"detectors": {"ctt": {"oversampling": -1}}}, "oversampling"),
        ({"detectors": {"ctt": {"oversample": 1}}}, "oversample"),
        ({"period": "daily"}, "not a duration"),
        ({"rng": -1}, "seed"),
    ],
)
def test_a_mistake_in_settings_names_the_remedy(options, message):
    with pytest.raises(InputError, match=message):
        tidegauge.compare(customers(50, 1), customers(50, 2), **options)


def test_a_missing_gpu_is_an_error():
    with pytest.raises(DeviceError, match="CUDA"):
        tidegauge.compare(customers(50, 1), customers(50, 2), device="cuda:99")


COLUMNS = [
    (pl.Float64, st.floats()),
    (pl.Int64, st.integers(-(2**63), 2**63 - 1)),
    (pl.String, st.text(max_size=3)),
    (pl.Boolean, st.booleans()),
    (pl.Date, st.dates()),
]


@st.composite
def odd_windows(draw):
    """Two tables whose columns repeat a few awkward values each."""
    rng = np.random.default_rng(draw(st.integers(0, 100)))
    kinds = draw(st.lists(st.sampled_from(COLUMNS), min_size=1, max_size=4))

    def window():
        rows = draw(st.integers(20, 60))
        pools = [
            pl.Series(draw(st.lists(v | st.none(), min_size=1, max_size=5)), dtype=t)
            for t, v in kinds
        ]
        return pl.DataFrame(
            {f"c{k}": p.gather(rng.integers(len(p), size=rows)) for k, p in enumerate(pools)}
        )

    return window(), window()


@given(odd_windows())
@settings(max_examples=100, derandomize=True, deadline=None)
def test_any_table_gives_a_coherent_result(pair):
    result = quick(*pair)
    assert tidegauge.Result.model_validate_json(result.model_dump_json()) == result
    if result.pvalue is None:
        assert result.problems
        return
    assert result.smallest_pvalue <= result.pvalue <= 1
    assert (result.status == "drift") == (result.pvalue <= 0.05) == bool(result.findings)
    assert 0 <= result.effect_interval[0] <= result.effect <= result.effect_interval[1] <= 1
    assert all(result.pvalue <= finding.pvalue <= 0.05 for finding in result.findings)


def command(*arguments):
    line = [sys.executable, "-m", "tidegauge", "compare", *map(str, arguments)]
    return subprocess.run(line, capture_output=True, text=True, check=False)


def test_the_command_exits_like_diff_and_agrees_with_python(tmp_path):
    reference, current = customers(300, 1), customers(300, 2)
    drifted = current.with_columns(country=pl.lit("[red]\x1b[2J"))
    paths = [tmp_path / name for name in ("reference.parquet", "current.csv", "drifted.parquet")]
    reference.write_parquet(paths[0])
    current.write_csv(paths[1])
    drifted.write_parquet(paths[2])

    quiet = command(*paths[:2], "--json", "--seed", 3, "--ignore", "age", "--ignore", "tax")
    expected = tidegauge.compare(reference, current, rng=3, ignore=["age", "tax"])
    assert (quiet.returncode, json.loads(quiet.stdout)["pvalue"]) == (0, expected.pvalue)

    loud = command(paths[0], paths[2], "--detector", "scan", "--report", tmp_path / "report.html")
    assert loud.returncode == 1
    assert re.search(r"p-values +scan 0.001 \(", loud.stdout)
    assert "new level '[red]\\x1b[2J'" in loud.stdout
    assert "<svg" in (tmp_path / "report.html").read_text(encoding="utf-8")

    for failed in (command(paths[0], tmp_path / "absent.csv", "--json"), command(paths[0])):
        assert (failed.returncode, failed.stdout) == (2, "")
        assert "Traceback" not in failed.stderr
