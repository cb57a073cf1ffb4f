"""The docs' examples run, and their links lead somewhere."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from tidegauge.config.load import load_monitor

ROOT = Path(__file__).parent.parent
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


@pytest.mark.parametrize("text", examples("python", lambda text: text.startswith("import numpy")))
def test_python_examples_that_make_their_own_data(text):
    exec(text, {})


@pytest.mark.parametrize("text", examples("yaml"))
def test_config_examples(text, tmp_path, monkeypatch):
    for name in re.findall(r"\$\{(\w+)", text):
        monkeypatch.setenv(name, "sqlite:///a.db" if "DATABASE" in name else "https://example.com")
    monkeypatch.setenv("SLACK_TOKEN", "T1JJ3T3L2/A1BRTD4JD/TIiajkdnlazkcOXrIdevi7FQ")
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


def test_the_tutorial(tmp_path, home):
    script = "".join(blocks(ROOT / "docs" / "tutorial.md", "sh"))
    path = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
    environment = {k: v for k, v in os.environ.items() if not k.startswith("PREFECT_")}
    done = subprocess.run(
        ["sh", "-ec", script],
        cwd=tmp_path,
        env=environment | {"PATH": path, "HOME": str(tmp_path)},
        capture_output=True,
        text=True,
        check=False,
    )
    assert done.returncode == 0, done.stderr
    *_, after_backtest = done.stdout.partition("False alarms with periods dealt at random")
    assert "`distance_km`: median" in after_backtest
    assert after_backtest.endswith("exit code 1\n")
