"""The templates, with the filters that they use."""

import shlex
from importlib.metadata import version
from typing import Any

from jinja2 import Environment, PackageLoader, StrictUndefined

from tidegauge.config import addresses
from tidegauge.report import advice, charts, formatting, performance, plots
from tidegauge.status import ago
from tidegauge.windows import as_typed

TEMPLATES = Environment(
    loader=PackageLoader(__package__),
    autoescape=True,
    undefined=StrictUndefined,
    trim_blocks=True,
    lstrip_blocks=True,
    auto_reload=False,
)
_FILTERS = "figure harm many moment number percent place sentence span"
TEMPLATES.filters |= {name: getattr(formatting, name) for name in _FILTERS.split()}
TEMPLATES.filters |= {name: getattr(advice, name) for name in ("advice", "headline", "subhead")}
TEMPLATES.filters |= {"sketch": charts.sketch, "metric_name": performance.metric_name}
TEMPLATES.filters |= {
    "strip": formatting.strip,
    "ago": ago,
    "as_typed": as_typed,
    "quoted": shlex.quote,
}
TEMPLATES.tests["bars"] = lambda chart: isinstance(chart, plots.Bars)
TEMPLATES.globals |= {"version": version("tidegauge"), "inline": False, "reproduce": None}
TEMPLATES.globals |= {"brief": False, "refresh": False, "addresses": addresses}


def compile_templates() -> None:
    """Compile all templates now, so that a server's first responses are not slow."""
    for name in TEMPLATES.list_templates():
        TEMPLATES.get_template(name)


def page(title: str, body: str, context: dict[str, Any]) -> str:
    """A whole page around the template ``body``."""
    return TEMPLATES.get_template("page.html").render(context, title=title, body=body)
