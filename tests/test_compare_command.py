"""``tidegauge compare`` in a CI job."""

import html
import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import numpy as np
import polars as pl
import pytest

import tidegauge
from tidegauge.cli import _make_app, app
from tidegauge.errors import InputError

COMPARE = "compare old/a.csv 'new day.csv' --detector scan"


def run(words):
    return app(shlex.split(words), exit_on_error=False, result_action="return_value")


@pytest.fixture(autouse=True)
def files(tmp_path, monkeypatch):
    """A moderate shift, with an effect near 0.16."""
    monkeypatch.chdir(tmp_path)
    Path("old").mkdir()
    before, after = np.random.default_rng(0).normal(size=(2, 3000))
    pl.DataFrame({"x": before}).write_csv("old/a.csv")
    pl.DataFrame({"x": after + 0.4}).write_csv("new day.csv")
    pl.DataFrame({"x": after[:5]}).write_csv("few.csv")


@pytest.mark.parametrize(
    ("bar", "code"),
    [
        ("", 1),
        ("--fail-on moderate --min-effect 0.1", 1),
        ("--fail-on major", 0),
        ("--fail-on minor --min-effect 0.3", 0),
    ],
)
def test_drift_below_the_bar_exits_0_and_says_so(bar, code, capsys):
    assert run(f"{COMPARE} {bar}") == code
    assert (f"is below {bar}" in capsys.readouterr().out) == (code == 0)
    assert run(f"compare old few.csv {bar}") == 2


def test_the_page_names_its_files_and_a_command_that_gives_the_same_result(capsys):
    run(f"{COMPARE} --seed 3 --decimal . --json --report page.html")
    page, first = Path("page.html").read_text(), capsys.readouterr().out
    assert "<title>new day.csv against old/a.csv" in page
    command = html.unescape(re.search("<pre>tidegauge (.*)</pre>", page)[1])
    assert command == f"{COMPARE} --seed 3 --decimal ."
    run(f"{command} --json")
    assert capsys.readouterr().out == first
    page = tidegauge.compare(Path("old"), "few.csv").to_html()
    assert "<code>few.csv</code>" in page.partition("</header>")[0]


@pytest.mark.parametrize("reference", ["old/a.csv", "old", "old/*.csv", "o*/**/*.csv"])
@pytest.mark.parametrize("report", ["old/a.csv", "soft", "hard", "few.csv", "old/../few.csv"])
def test_a_report_never_overwrites_an_input(reference, report):
    Path("soft").symlink_to("old/a.csv")
    Path("hard").hardlink_to("old/a.csv")
    with pytest.raises(InputError, match="is an input"):
        run(f"compare {reference} few.csv --report {report}")


@pytest.mark.parametrize("report", ["m.yaml", "all.yaml", "old/a.csv", "old/new.html", "few.csv"])
def test_nor_does_a_backtest(report):
    Path("all.yaml").write_text("source: {path: old}\nreference: {path: few.csv}\ntime_column: t")
    Path("m.yaml").write_text("extends: all.yaml\nname: m")
    with pytest.raises(InputError, match="is an input"):
        run(f"backtest m.yaml --from 2025-01-01 --to 2025-01-02 --report {report}")


def test_a_reader_that_leaves_does_not_change_the_exit_code():
    reader, writer = os.pipe()
    os.close(reader)
    command = [sys.executable, "-m", "tidegauge", "compare", "old", "few.csv"]
    done = subprocess.run(command, stdout=writer, stderr=subprocess.PIPE, check=False)
    os.close(writer)
    assert (done.returncode, done.stderr) == (2, b"")


@pytest.mark.parametrize("name", ["compare", "run", "test-alert"])
def test_the_help_of_a_command_gives_its_exit_codes(name, capsys):
    _make_app([name])([name, "--help"], result_action="return_value")
    assert re.search(r"Exits\s+[02]", capsys.readouterr().out)
