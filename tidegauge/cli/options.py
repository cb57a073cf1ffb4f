"""The arguments and options that several commands take."""

from collections.abc import Sequence
from datetime import datetime
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, Token

from tidegauge.cli.inputs import is_input
from tidegauge.config.source import Parsing, Source
from tidegauge.errors import InputError


def _as_time(_: object, tokens: Sequence[Token]) -> datetime:
    """Parse an ISO date or time. One without a zone is in the monitor's time zone."""
    try:
        return datetime.fromisoformat(tokens[0].value.strip())
    except ValueError:
        raise ValueError("Write the time like 2025-03-31 or 2025-03-31T06:00Z.") from None


def _can_be_written(_: object, path: Path | None) -> None:
    """Check an output path before the work starts, so that the work is not lost."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise ValueError("Give a file in a folder that exists.")


def refuse_overwriting(report: Path | None, *inputs: str | Path | Source | None) -> None:
    """Raise if writing the report would overwrite an input or add a file to one."""
    if report and any(is_input(report, each) for each in inputs if each):
        raise InputError(
            f"--report {report} is an input, or is in an input folder or glob; write it elsewhere"
        )


Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
Time = Annotated[datetime, Parameter(converter=_as_time)]

ConfigFile = Annotated[Path, Parameter(help="The monitor's YAML file.")]
FirstEnd = Annotated[
    Time,
    Parameter(name="--from", help="The end of the first window: 2025-03-31 starts with 30 March."),
]
LastEnd = Annotated[Time, Parameter(name="--to", help="The latest time at which a window may end.")]
AsJson = Annotated[Flag, Parameter(help="Print the result as JSON, and nothing else.")]
MonitorName = Annotated[str, Parameter(help="The monitor's YAML file, or its name.")]
PagesHost = Annotated[
    str,
    Parameter(help="The address of the status pages. A non-local one needs TIDEGAUGE_UI_TOKEN."),
]
PagesPort = Annotated[
    int | None,
    Parameter(help="The port of the status pages. The default is 5080, or the next free one."),
]
ParsingFlags = Annotated[
    Parsing | None, Parameter(name="*", group="Reading text files", negative=(), show_default=False)
]
ReportFile = Annotated[
    Path | None, Parameter(validator=_can_be_written, help="Write an HTML report to this file.")
]
