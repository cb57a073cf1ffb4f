"""Kinds of option that several commands take."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter


def _can_be_written(_: object, path: Path | None) -> None:
    """Checked before the work, so that none of it is lost."""
    if path and (path.is_dir() or not path.parent.is_dir()):
        raise ValueError("Give a file in a folder that exists.")


Flag = Annotated[bool, Parameter(negative=(), show_default=False)]
Repeated = Annotated[tuple[str, ...], Parameter(negative=(), show_default=False)]
ReportFile = Annotated[Path | None, Parameter(validator=_can_be_written)]
