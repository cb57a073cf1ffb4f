"""The docs' examples run, and their links lead somewhere."""

import os
import re
import runpy
import shlex
import signal
import sys
from contextlib import chdir, redirect_stdout
from io import StringIO
from pathlib import Path
from unittest import mock

import mlflow
import pytest
import yaml
from prefect.settings import temporary_settings

from tests.operations.sites import command
from tests.sources.test_media import models  # noqa: F401
from tidegauge.cli import app
from tidegauge.config.load import load_monitor
from tidegauge.config.models import Models
from tidegauge.flows.in_process import deploy

ROOT = Path(__file__).parent.parent
TUTORIAL = ROOT / "docs" / "tutorial.md"
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").rglob("*.md"))]


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", page.read_text("utf-8"), re.S | re.M)


def examples(language, wanted=lambda text: True):
    return [
        pytest.param(text, id=f"{page.stem}-{number}")
        for page in PAGES
        for number, text in enumerate(blocks(page, language))
        if wanted(text)
    ]


def stands_alone(text):
    return text.startswith("import numpy")


def words_of(line):
    """The arguments of a command."""
    return shlex.split(re.split(r" [&|]", line)[0], comments=True)[1:]


COMMANDS = sorted(
    {
        line
        for page in PAGES
        for text in blocks(page, "(?:sh|console)")
        for line in re.findall(r"^(?:\$ )?(tidegauge .*)", text, re.M)
    }
)


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, prefect_server):
    """What its commands print. They run in this process, which is left in their folder."""
    folder, handler = tmp_path_factory.mktemp("tutorial"), signal.getsignal(signal.SIGTERM)
    with (
        chdir(folder),
        mock.patch.dict(os.environ, TIDEGAUGE_HOME=str(folder / "home")),
        temporary_settings({"api.url": prefect_server}),
    ):
        with redirect_stdout(StringIO()) as printed:
            script = "".join(blocks(TUTORIAL, "sh"))
            first, *lines = re.sub(r"--trials \d+", "--trials 2", script).splitlines()
            command(*words_of(first))
            with Path("late.yaml").open("a") as config:
                config.write("detectors: [scan]\n")  # It is the quickest.
            # This stands in for `python late.py serve`.
            retraining = deploy(runpy.run_path("late.py")["retrain"], "retrain")
            for line in lines:
                printed.write(f"$ {line}\n")
                if line.startswith("tidegauge backtest"):  # The run after it has every detector.
                    quick = Path("orders.yaml").read_text() + "detectors: [scan]\n"
                    Path("quick.yaml").write_text(quick)
                    line = line.replace("orders.yaml", "quick.yaml")
                if line.startswith("python"):
                    with mock.patch.object(sys, "argv", words_of(line)):
                        runpy.run_path(sys.argv[0], run_name="__main__")
                else:
                    assert command(*words_of(line)) == ("||" in line), printed.getvalue()
                    retraining.work()
        mlflow.set_tracking_uri(None)
        yield printed.getvalue()
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("text", examples("python", stands_alone))
def test_python_examples_that_make_their_own_data(text):
    exec(text, {})


@pytest.mark.parametrize("text", examples("yaml"))
def test_config_examples(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)", text):
        monkeypatch.setenv(name, "sqlite:///a.db" if "DATABASE" in name else "https://example.com")
    monkeypatch.setenv("SLACK_TOKEN", "T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
    monkeypatch.setenv("PAGER", "pagerduty://integration@api")
    least = {"name": "orders", "source": {"path": "orders.parquet"}, "time_column": "at"}
    for example in (
        re.split(r"^(?=source: \{)", text, flags=re.M) if text.count("source:") > 1 else [text]
    ):
        given = least | (yaml.safe_load(example) or {})
        (tmp_path / "monitor.yaml").write_text(yaml.safe_dump(given))
        assert load_monitor(tmp_path / "monitor.yaml").model_fields_set == set(given)


@pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_take_their_options(line):
    app.parse_args(words_of(line), exit_on_error=False)


def test_the_tutorial(tutorial):
    checks = [each for each in tutorial.split("$ ") if each.startswith("tidegauge run")]
    miles, ordinary, estimated, confirmed, promoted, judged = checks
    assert "`distance_km`: median" in miles
    assert "shows no" in ordinary
    assert "is probably worse" in estimated
    assert "cause is `vehicle`" in estimated
    assert "The model is worse" in confirmed
    assert [each for each in checks if "Retraining started" in each] == [confirmed]
    assert "shows no" in promoted
    assert "late-delivery/2, has helped" in judged
    assert Path("late.yaml").read_text().startswith(blocks(TUTORIAL, "yaml")[0])


@pytest.mark.parametrize("text", examples("python", lambda text: not stands_alone(text)))
def test_python_examples_that_follow_the_tutorial(text, tutorial, request):
    if '"text":' in text:  # A tiny model, in a folder that has the default one's name.
        (default := Path(Models().text)).parent.mkdir()
        default.symlink_to(request.getfixturevalue("models")["text"])
    try:
        exec(text, {})
    finally:
        mlflow.set_tracking_uri(None)
