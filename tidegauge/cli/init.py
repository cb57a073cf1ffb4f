"""``tidegauge init``."""

import sys
from pathlib import Path
from typing import Annotated

from cyclopts import Parameter

from tidegauge.cli.model_flags import GROUP, ModelColumns, ModelFlags
from tidegauge.cli.options import ParsingFlags
from tidegauge.cli.terminal import progress
from tidegauge.errors import InputError


def init(
    data: str,
    /,
    *,
    output: Annotated[Path | None, Parameter(alias="-o")] = None,
    time: str | None = None,
    key: str | None = None,
    columns: ModelFlags = None,
    label_delay: Annotated[str | None, Parameter(group=GROUP)] = None,
    model: Annotated[str | None, Parameter(group=GROUP)] = None,
    parsing: ParsingFlags = None,
) -> int:
    """Inspect the data, write a commented config for it, and print that config.

    Parameters
    ----------
    data
        The table to monitor: a file, folder or glob.
    output
        The file to write. The default is named after the data. An existing file is not replaced.
    time
        The event time column. By default it is detected from the data.
    key
        The row id column. It identifies the most unusual rows, and --labels are joined on it.
    label_delay
        How late a label may arrive, such as 7d. By default it is estimated from the data.
    model
        A registered model whose training data is the reference: models:/NAME@ALIAS.
    """
    given = (columns or ModelColumns()).settings(key, label_delay)
    given |= {"reference": {"model": model}} if model else {}
    with progress() as step:
        from tidegauge.init.draft import draft_monitor
        from tidegauge.init.writing import command, to_yaml

        step("Reading")
        draft = draft_monitor(data, time=time, parsing=parsing, given=given)
    file = output or Path(f"{draft.monitor.name}.yaml")
    text = to_yaml(draft, str(file))
    try:
        # The shell has made an empty file if this command's output is sent to the same name.
        if file.is_file() and file.stat().st_size:
            raise InputError(f"{file} exists; move it, or name another file with --output")
        file.write_text(text, encoding="utf-8")
    except OSError as error:
        raise InputError(f"cannot write {file}: {error.strerror}; change --output") from None
    print(text, end="", flush=True)
    print(f"\nWrote {file}. Try it: {command(draft, str(file))}", file=sys.stderr)
    return 0
