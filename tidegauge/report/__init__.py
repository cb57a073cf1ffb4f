"""Self-contained HTML pages: no script, no request, and users' text escaped throughout."""

from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidegauge.check_state import CheckState
from tidegauge.report import advice, charts, formatting, performance, plots
from tidegauge.report.check import describe
from tidegauge.report.timeline import describe_backtest
from tidegauge.results import Backtest

__all__ = ["render", "render_backtest", "render_inline"]

_TEMPLATES = Environment(
    loader=PackageLoader(__name__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
)
_FILTERS = "figure harm many number percent place sentence span verdict"
_TEMPLATES.filters |= {name: getattr(formatting, name) for name in _FILTERS.split()}
_TEMPLATES.filters |= {name: getattr(advice, name) for name in ("advice", "headline", "subhead")}
_TEMPLATES.filters |= {"sketch": charts.sketch, "metric_name": performance.metric_name}
_TEMPLATES.tests["bars"] = lambda chart: isinstance(chart, plots.Bars)
_TEMPLATES.globals |= {"version": version("tidegauge"), "inline": False, "reproduce": None}
_TEMPLATES.globals["brief"] = False


def render(state: CheckState, *, reproduce: str | None = None, timezone: str = "UTC") -> str:
    """The report on one check, as a page.

    Parameters
    ----------
    reproduce
        The command that repeats the check.
    timezone
        The clock on which to show windows that could not be tested. Others know their own.
    """
    result = state.result
    files = " against ".join(filter(None, reversed(state.files)))
    title = ": ".join(filter(None, [result.monitor or files, formatting.verdict(result)]))
    return _page(title, "check.html", describe(state, timezone) | {"reproduce": reproduce})


def render_inline(state: CheckState) -> str:
    """The report as a fragment for a notebook. Its styles apply only inside it."""
    return _TEMPLATES.get_template("check.html").render(describe(state), inline=True)


def render_backtest(backtest: Backtest) -> str:
    """A backtest as a page, with its timeline and a heat map of columns over time."""
    return _page(f"{backtest.monitor}: backtest", "backtest.html", describe_backtest(backtest))


def _page(title: str, body: str, context: dict[str, object]) -> str:
    return _TEMPLATES.get_template("page.html").render(context, title=title, body=body)
