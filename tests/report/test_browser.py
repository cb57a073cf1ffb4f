"""The pages in headless Chromium: alone, in a notebook's page, and inside MLflow."""

import shutil
from urllib.parse import urlsplit
from uuid import uuid4

import pytest

from tests import checks
from tests.report import watched
from tidegauge import report

playwright = pytest.importorskip("playwright.sync_api")
CHROMIUM = shutil.which("chromium") or shutil.which("chromium-browser")
pytestmark = pytest.mark.skipif(not CHROMIUM, reason="needs chromium on PATH")

NAMES = (checks.SCRIPT, checks.IMAGE, checks.STYLE, checks.PATTERN, checks.FORMULA)
ACTIVE = "script, img, a:not([href^='#']), iframe, object, embed, form, [onerror]"
DRAWN = """charts => charts.map(chart => {
    const { width, height } = chart.getBoundingClientRect();
    const marks = [...chart.querySelectorAll("path:not(.grid)")].map(p => getComputedStyle(p));
    return width > 100 && height > 30 && marks.some(s => s.stroke != "none" || s.fill != "none");
})"""
PAGES = {
    "drifted": lambda: report.render(
        checks.check(checks.table(), checks.monitor(store_values=True, segments=[checks.IMAGE])),
        reproduce=checks.SCRIPT,
    ),
    "quiet": lambda: report.render(checks.quiet()),
    "invalid": lambda: report.render(checks.invalid()),
    "partly_invalid": lambda: report.render(checks.partly_invalid()),
    "backtest": lambda: report.render_backtest(checks.replayed()),
    "model": lambda: report.render(watched.worse()),
}


@pytest.fixture(scope="module")
def browser():
    with playwright.sync_playwright() as driver:
        yield driver.chromium.launch(executable_path=CHROMIUM, args=["--disable-gpu"])


@pytest.fixture
def page(browser):
    """A tab that notes its requests and errors, and reaches nothing beyond this machine."""
    # Without the page's own policy, so that only the escaping is tested.
    with browser.new_context(bypass_csp=True) as context:
        context.set_default_timeout(120_000)
        context.route(
            lambda url: url.startswith("http") and urlsplit(url).hostname != "127.0.0.1",
            lambda route: route.abort(),
        )
        page = context.new_page()
        page.asked, page.errors = [], []
        page.on("request", lambda request: page.asked.append(request))
        page.on("console", lambda line: line.type == "error" and page.errors.append(line))
        page.on("pageerror", lambda error: pytest.fail(str(error)))
        yield page


def assert_drawn_and_inert(frame, *, charts):
    body = frame.locator(".tidegauge")
    assert body.locator(ACTIVE).count() == 0
    assert body.locator("style").count() == 1
    text = body.text_content()
    assert [name for name in NAMES if name.replace("`", "") not in text.replace("`", "")] == []
    drawn = body.locator("figure svg").evaluate_all(DRAWN)
    assert len(drawn) >= charts
    assert all(drawn)


@pytest.mark.parametrize(
    ("name", "charts"),
    {
        "drifted": 10,
        "quiet": 4,
        "invalid": 0,
        "partly_invalid": 10,
        "backtest": 4,
        "model": 4,
    }.items(),
)
def test_a_page_opens_offline_with_hostile_names_as_text(page, tmp_path, name, charts):
    file = tmp_path / "report.html"
    file.write_text(PAGES[name](), encoding="utf-8")
    page.goto(file.as_uri())
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    for width in (1280, 360):
        page.set_viewport_size({"width": width, "height": 800})
        assert_drawn_and_inert(page, charts=charts)
        assert page.evaluate("document.documentElement.scrollWidth") <= width
    assert page.title().startswith("shop: ")
    assert [request.url for request in page.asked] == [file.as_uri()]
    assert page.errors == []


def test_a_result_does_not_restyle_its_notebook(page):
    cell = "<h1>a</h1><p class='note current'><code>b</code></p><table><tr><td>c</table><svg></svg>"
    looks = """[...document.querySelectorAll("html, body, #cell *")].map(each => {
        const style = getComputedStyle(each);
        return [...style].filter(key => !/origin|height|block-size/.test(key))
            .map(key => style.getPropertyValue(key)).join();
    })"""
    page.set_content(f"<div id=cell>{cell}</div>")
    before = page.evaluate(looks)
    page.set_content(f"<div id=cell>{cell}</div>{report.render_inline(checks.drifted())}")
    assert page.evaluate(looks) == before
    page.evaluate("document.querySelectorAll('details').forEach(each => each.open = true)")
    assert_drawn_and_inert(page, charts=10)


@pytest.mark.slow
def test_the_report_and_the_description_show_inside_mlflow(page, mlflow_server):
    monitor = checks.monitor(name=uuid4().hex, tracking={"uri": mlflow_server})
    state = checks.drifted()
    link = checks.log(state, monitor, report=report.render(state))

    page.goto(link.url.replace("/artifacts/report.html", ""))
    description = page.locator("pre", has_text="Major drift")
    assert checks.SCRIPT in description.text_content()
    assert description.locator("..").locator(ACTIVE).count() == 0

    page.goto(link.url)
    frame = page.wait_for_selector("iframe").content_frame()
    frame.wait_for_selector("h1")
    assert_drawn_and_inert(frame, charts=10)
    assert {r.url for r in page.asked if r.frame == frame} <= {frame.url}
    assert [line.text for line in page.errors if line.location["url"] == frame.url] == []
    assert "run" not in (page.title(), frame.title())
