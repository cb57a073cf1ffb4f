"""Self-contained HTML pages: no script, no request, and users' text escaped throughout."""

from functools import cache
from importlib.metadata import version

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidegauge.report import plots, words
from tidegauge.report.check import describe
from tidegauge.workings import Workings

__all__ = ["render", "render_inline"]


def render(workings: Workings, *, reproduce: str | None = None) -> str:
    """The report on one check, as a page. ``reproduce`` is the command that repeats the check."""
    result = workings.result
    title = ": ".join(filter(None, [result.monitor, words.verdict(result)]))
    return _page(title, "check.html", describe(workings) | {"reproduce": reproduce})


def render_inline(workings: Workings) -> str:
    """The report as a fragment for a notebook. Its styles apply only inside it."""
    context = describe(workings) | {"reproduce": None, "inline": True}
    return _templates().get_template("check.html").render(context)


def _page(title: str, body: str, context: dict[str, object]) -> str:
    page = _templates().get_template("page.html")
    return page.render(context, title=title, body=body, inline=False)


@cache
def _templates() -> Environment:
    templates = Environment(
        loader=PackageLoader(__name__),
        autoescape=True,
        undefined=StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    filters = (words.number, words.percent, words.sentence, words.span, words.verdict, words.many)
    templates.filters |= {function.__name__: function for function in filters}
    templates.tests["bars"] = lambda picture: isinstance(picture, plots.Bars)
    templates.globals["version"] = version("tidegauge")
    return templates
