"""Self-contained HTML pages: no script, no request, and users' text escaped throughout."""

from tidegauge.check_state import CheckState
from tidegauge.report.backtest import Details, render_backtest
from tidegauge.report.check import describe, describe_findings
from tidegauge.report.environment import TEMPLATES, page

__all__ = ["Details", "render", "render_backtest", "render_brief", "render_inline"]


def render(state: CheckState, *, reproduce: str | None = None, timezone: str = "UTC") -> str:
    """The report on one check, as a page.

    Parameters
    ----------
    reproduce
        The command that repeats the check.
    timezone
        The time zone for a window that could not be tested. A tested one has its own.
    """
    result = state.result
    files = " against ".join(filter(None, reversed(state.files)))
    title = ": ".join(filter(None, [result.monitor or files, result.verdict]))
    return page(title, "check.html", describe(state, timezone) | {"reproduce": reproduce})


def render_inline(state: CheckState) -> str:
    """The report as a fragment for a notebook. Its styles apply only inside it."""
    return TEMPLATES.get_template("check.html").render(describe(state), inline=True)


def render_brief(state: CheckState, timezone: str) -> str:
    """The verdict and findings as a fragment, for a page that has the styles."""
    return TEMPLATES.get_template("check.html").render(
        describe_findings(state, timezone), brief=True
    )
