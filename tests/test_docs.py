"""The docs' examples run and print what the docs show, and their links lead somewhere."""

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
from tidegauge.cli.summary import console
from tidegauge.config.load import load_monitor
from tidegauge.config.models import Models
from tidegauge.flows.in_process import deploy

ROOT = Path(__file__).parent.parent
GUIDES = [ROOT / "docs" / f"{n}.md" for n in ("watch-a-table", "answer-an-alert", "watch-a-model")]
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


def shown_after(text):
    """The output that the docs show after that block, split at line ends and at each "..."."""
    pages = "".join(page.read_text("utf-8") for page in PAGES)
    found = re.search(rf"{re.escape(text)}```\n\n```text\n(.*?)^```", pages, re.S | re.M)
    return re.split(r"\n|\.\.\.", found[1]) if found else []


def assert_shown(text, printed):
    """Numbers may differ, as they do between machines and choices of detectors."""

    def wording(lines):
        return " ".join(re.sub(r"\d([\d.,]|e-)*", "0", lines).split())

    for line in shown_after(text):
        assert wording(line) in wording(printed), printed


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


def run(line):
    """Run one line of a guide in this process. Only a line that has ``||`` may exit with 1."""
    if line.startswith("python"):
        with mock.patch.object(sys, "argv", words_of(line)):
            runpy.run_path(sys.argv[0], run_name="__main__")
        return
    if line.startswith("tidegauge backtest"):  # The run after it has every detector.
        Path("quick.yaml").write_text(Path("orders.yaml").read_text() + "detectors: [scan]\n")
        line = re.sub(r"--trials \d+", "--trials 2", line.replace("orders.yaml", "quick.yaml"))
    assert command(*words_of(line)) == ("||" in line), line


@pytest.fixture(scope="module")
def guides(tmp_path_factory, prefect_server):
    """What each block of commands prints. This process is left in the folder where they ran."""
    folder, handler = tmp_path_factory.mktemp("guides"), signal.getsignal(signal.SIGTERM)
    first, *rest = (text for guide in GUIDES for text in blocks(guide, "sh"))
    with (
        chdir(folder),
        pytest.MonkeyPatch.context() as patch,
        temporary_settings({"api.url": prefect_server}),
    ):
        patch.setenv("TIDEGAUGE_HOME", str(folder / "home"))
        patch.setattr(console, "_width", 200)
        run(first)
        with Path("late.yaml").open("a") as config:
            config.write("detectors: [scan]\n")  # It is the quickest.
        # This stands in for `python late.py serve`.
        retraining, printed = deploy(runpy.run_path("late.py")["retrain"], "retrain"), {}
        for text in rest:
            with redirect_stdout(StringIO()) as output:
                for line in text.splitlines():
                    run(line)
                    retraining.work()
            printed[text] = output.getvalue()
        mlflow.set_tracking_uri(None)
        yield printed
    signal.signal(signal.SIGTERM, handler)


@pytest.mark.parametrize("text", examples("python", stands_alone))
def test_python_examples_that_make_their_own_data(text, capsys):
    exec(text, {})
    assert_shown(text, capsys.readouterr().out)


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


@pytest.mark.parametrize(
    "page", [*PAGES, ROOT / "CHANGELOG.md"], ids=lambda page: str(page.relative_to(ROOT))
)
def test_links(page):
    for target, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if anchor:
            headings = re.findall(r"^#+ (.*)", linked.read_text("utf-8"), re.M)
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings]


def test_the_readme_leads_to_every_page_and_the_source_names_only_those():
    pages = {f"docs/{page.name}" for page in (ROOT / "docs").glob("*.md")}
    assert pages <= set(re.findall(r"docs/[\w-]+\.md", PAGES[0].read_text("utf-8")))
    for folder in ("tidegauge", "configs", "deployments", "examples"):
        for file in (ROOT / folder).rglob("*"):
            if file.suffix in (".py", ".html", ".yaml"):
                assert set(re.findall(r"docs/[\w-]+\.md", file.read_text("utf-8"))) <= pages, file


@pytest.mark.parametrize("line", COMMANDS)
def test_commands_take_their_options(line):
    app.parse_args(words_of(line), exit_on_error=False)


def test_the_guides_print_what_they_show(guides):
    for text, printed in guides.items():
        assert shown_after(text), text
        assert_shown(text, printed)
    [retrained] = [text for text, printed in guides.items() if "Retraining started" in printed]
    assert "2025-04-03" in retrained
    assert Path("late.yaml").read_text().startswith(blocks(GUIDES[-1], "yaml")[0])


@pytest.mark.parametrize("text", examples("python", lambda text: not stands_alone(text)))
def test_python_examples_that_follow_the_guides(text, guides, request):
    if '"text":' in text:  # A tiny model, in a folder that has the default one's name.
        (default := Path(Models().text)).parent.mkdir()
        default.symlink_to(request.getfixturevalue("models")["text"])
    try:
        exec(text, {})
    finally:
        mlflow.set_tracking_uri(None)
