"""The status pages in headless Chromium, on a store that real checks have filled."""

from datetime import timedelta
from urllib.parse import urlsplit

import httpx
import pytest

from tests import checks
from tests.operations.sites import command, sql
from tests.report.test_browser import DRAWN, browser, page, pytestmark  # noqa: F401
from tests.ui.conftest import NAME

# ruff: noqa: F811

ACTIVE = "script, img, iframe, object, embed, [onerror], b:text-is('absent')"
widths = pytest.mark.parametrize("width", [390, 1280])


def assert_readable(page, width):
    """Nothing is off screen or has run, and nothing was asked of another server."""
    assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.locator(ACTIVE).count() == 0
    assert page.title() != "run"
    assert {urlsplit(each.url).netloc for each in page.asked} == {urlsplit(page.url).netloc}
    assert page.errors == []


def assert_on_first_screen(locator):
    box = locator.bounding_box()
    assert 0 <= box["y"] < box["y"] + box["height"] <= 800


@widths
def test_an_alerts_link_opens_on_its_cause(pages, page, width, mlflow_server, prefect_server):
    page.set_viewport_size({"width": width, "height": 800})
    drift, failure = pages.alerts
    page.goto(drift["text"].split()[-1])
    assert page.locator("h1 code").first.text_content() == drift["columns"][0].replace("`", "")
    assert_on_first_screen(page.locator("h1"))
    assert all(page.locator("article figure svg").evaluate_all(DRAWN) or [False])
    assert checks.SCRIPT in page.locator("body").text_content()
    link = page.get_by_role("link", name="MLflow").get_attribute("href")
    assert link == drift["mlflow_run_url"]
    run = page.get_by_role("link", name="Prefect").get_attribute("href").rpartition("/")[2]
    assert "2024-03-01" in httpx.get(f"{prefect_server}/flow_runs/{run}").json()["name"]
    assert_readable(page, width)

    page.goto(failure["url"])
    assert page.locator(".verdict").text_content() == "Check failed"
    assert "<b>absent" in page.locator("h1").text_content()
    assert page.locator("pre").text_content().endswith("b.yaml --as-of 2024-03-02")
    assert_readable(page, width)


@widths
def test_the_overview_leads_to_a_past_day_and_to_a_column(pages, page, width):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(pages.url)
    assert page.locator("h1").text_content() == "2 of 2 monitors need attention."
    rows = page.locator(".row:not(.headings)").all_inner_texts()
    assert [row.split("\n")[0] for row in rows] == ["broken", NAME]
    assert all("since 1 Mar 2024" in row and "overdue" in row for row in rows)
    assert_readable(page, width)

    page.get_by_role("link", name=NAME).click()
    assert "Still open." in page.locator(".incidents").text_content()
    assert all(page.locator(".timeline:not(.events) svg").evaluate_all(DRAWN))
    assert_readable(page, width)
    page.locator(".calendar").get_by_role("link", name="29").click()
    assert page.locator(".verdict").text_content() == "No drift"
    assert "Thu 29 Feb 2024" in page.locator("header").text_content()
    assert "The state now is: Major drift" in page.locator(".bar").text_content()
    page.get_by_role("link", name="Next").click()
    assert page.locator(".verdict").text_content() == "Major drift"

    page.get_by_role("link", name=NAME).click()
    page.locator(".choices").get_by_role("link", name=checks.SCRIPT).click()
    assert page.locator("h1 code").text_content() == checks.SCRIPT
    typical = page.locator("figure", has_text="Typical value")
    dots = {
        kind: typical.locator(f".dot.{kind}").get_attribute("d")
        for kind in ("reference", "current")
    }
    assert (dots["reference"].count("M"), dots["current"].count("M")) == (30, 1)
    assert_readable(page, width)


@widths
def test_a_backtests_days_and_columns_open(page, width, backtest_page):
    page.set_viewport_size({"width": width, "height": 800})
    page.goto(backtest_page.as_uri())
    page.locator(".incidents").get_by_role("link", name="2024-03-01").click()
    panel = page.locator(".panel:visible")
    assert_on_first_screen(panel.locator("h1"))
    assert all(panel.locator("article figure svg").evaluate_all(DRAWN) or [False])
    assert panel.locator("pre").text_content().endswith("--from 2024-03-02 --to 2024-03-02")
    assert_readable(page, width)
    panel.get_by_role("link", name="Back to the backtest").click()
    page.locator(".choices").get_by_role("link", name=checks.IMAGE[:40]).click()
    assert panel.locator("h1 code").text_content() == checks.IMAGE
    assert_readable(page, width)


@pytest.fixture(scope="module")
def backtest_page(pages):
    first, last = checks.AS_OF - timedelta(1), checks.AS_OF
    file, times = pages.folder / "backtest.html", ("--from", first.date(), "--to", last.date())
    command("backtest", pages.folder / "a.yaml", *times, "--trials", 0, "--report", file)
    return file


def test_a_long_history_has_earlier_pages(pages, page, monkeypatch):
    monkeypatch.setattr("tidegauge.ui.pages.CHECKS_A_PAGE", 1)
    page.goto(pages.url)
    page.get_by_role("link", name=NAME).click()
    assert page.locator(".calendar a").all_inner_texts() == ["1"]
    page.get_by_role("link", name="Earlier checks").click()
    assert page.locator(".calendar a").all_inner_texts() == ["29"]
    assert page.get_by_role("link", name="Earlier checks").count() == 0


@pytest.mark.parametrize(
    "path",
    ["monitors/x", "monitors/%00", "monitors/broken/checks/today", "monitors/broken/column?name=a"],
)
def test_what_is_not_there_is_said_to_be_missing(pages, path):
    answer = httpx.get(f"{pages.url}/{path}")
    assert (answer.status_code, "There is no such page" in answer.text) == (404, True)


def test_a_store_that_cannot_be_read_never_looks_quiet(pages):
    sql("ALTER TABLE tidegauge_monitors RENAME TO elsewhere")
    try:
        answers = [httpx.get(f"{pages.url}/{path}") for path in ("", "metrics")]
    finally:
        sql("ALTER TABLE elsewhere RENAME TO tidegauge_monitors")
    assert [(each.status_code, "not known" in each.text) for each in answers] == [(503, True)] * 2
