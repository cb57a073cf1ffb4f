"""Write the draft of a monitor as a YAML config with comments."""

import json
import os
import re
import shlex
import textwrap
from collections.abc import Iterator
from datetime import timedelta
from pathlib import Path
from typing import cast
from zoneinfo import ZoneInfo

from tidegauge.init.draft import Draft
from tidegauge.init.model import WatchedModel
from tidegauge.schema import TYPE_NAMES
from tidegauge.windows import format_duration


def to_yaml(draft: Draft, file: str) -> str:
    """The config, to be saved as ``file``."""
    monitor, windows = draft.monitor, draft.monitor.windows
    reference_rows, current_rows = draft.rows
    period = format_duration(windows.period)
    others = f"other candidates: {_list(draft.other_times)}" if draft.other_times else ""
    reference = format_duration(cast(timedelta, windows.reference))
    reference_note, followed = f"what it is compared with: {reference_rows:,} rows", []
    if draft.registered:
        reference_note = "unused while the reference is a model"
        setting = f"reference: {{model: {_scalar(draft.registered)}}}"
        followed = [_line(setting, "the training data logged with that version")]
    current_note = f"what each check tests: {current_rows:,} rows in the latest"
    source = draft.source | {"path": _seen_from(file, draft.source["path"])}
    lines = [
        "# Try it on the latest rows in the data:",
        f"#   {command(draft, file)}",
        f"name: {_scalar(monitor.name)}",
        "source:",
        *(
            f"  {key}: {_list(value) if isinstance(value, tuple) else _scalar(value)}"
            for key, value in source.items()
        ),
        _line(f"time_column: {_scalar(monitor.time_column)}", others),
        *followed,
        "",
        "windows:",
        _line(f"  current: {format_duration(windows.current)}", current_note),
        _line(f"  reference: {reference}", reference_note),
        _line(f"  period: {period}", "the time step of the history"),
        _line(f"  timezone: {windows.timezone}", "for days, and for times without a zone"),
        "",
        *_columns(draft),
        *(_performance(draft.model, file) if draft.model else []),
        "",
        _line('schedule: "0 6 * * *"', "when serve and deploy run a check, as cron"),
        "# alerts:",
        '#   - webhook: "${ALERT_URL}"',
    ]
    return "\n".join(lines) + "\n"


def command(draft: Draft, file: str) -> str:
    """The command that checks the latest whole period."""
    local = draft.as_of.astimezone(ZoneInfo(draft.monitor.windows.timezone))
    as_of = f"{local:%Y-%m-%dT%H:%M}".removesuffix("T00:00")
    return f"tidegauge run {shlex.quote(' '.join(file.splitlines()))} --as-of {as_of}"


def _seen_from(file: str, path: str) -> str:
    """Make a relative path start at the config's folder, so that both can be moved together."""
    if "://" in path or Path(path).expanduser().is_absolute():
        return path
    return os.path.relpath(path, Path(file).parent.resolve())


def _columns(draft: Draft) -> Iterator[str]:
    columns = draft.schema.columns.values()
    yield "# How each column will be watched. To change that, list it under columns."
    for column_type, words in (TYPE_NAMES | {"text": "categories"}).items():
        if names := [c.name for c in columns if c.type == column_type and not c.reason]:
            tested = f"Tested as {words}: {_list(names)[1:-1]}"
            yield from textwrap.wrap(tested, 100, initial_indent="# ", subsequent_indent="#   ")
    for column in columns:
        if column.reason and column.role != "time":
            how = "Not tested" if column.role == "feature" else "Checked by rules"
            yield f"# {how}: {_scalar(column.name)} is {_printable(column.reason)}"
    prose = [column.name for column in columns if column.role == "free_text"]
    yield "columns:"
    if draft.codes:
        yield _line(f"  categorical: {_list(draft.codes)}", "numbers that look like codes")
    if draft.maybe_codes:
        yield f"  # List any that are codes as categorical: {_list(draft.maybe_codes)}"
    if prose:
        yield _line(f"  # text: {_list(prose)}", "tests its meaning; needs the embed extra")
    named, model = draft.monitor.columns, draft.model
    key = f"key: {_scalar(named.key)}" if named.key else "# key: COLUMN"
    yield _line(f"  {key}", "a row id, to name unusual rows and to join labels")
    if is_guess := bool(model and model.is_guess):
        yield "  # These look like a model's columns. To watch it, uncomment them and performance."
    named = model.settings.columns if model else named
    for role, listed in (("prediction", named.prediction), ("target", named.target)):
        yield from (f"  {'# ' * is_guess}{role}: {_scalar(name)}" for name in listed)
    if not (named.prediction or named.target):
        yield _line("  # prediction: COLUMN", "a model's output, reported apart from the features")


def _performance(model: WatchedModel, file: str) -> Iterator[str]:
    """The section, commented out if guessed. It always has a key, since an empty one means off."""
    settings = model.settings.performance
    assert settings
    kind = f"a classifier of {model.classes} classes" if model.classes else "a regression"
    lines = [_line("performance:", f"read as {kind}")]
    if isinstance(settings.score, str):
        lines.append(f"  score: {_scalar(settings.score)}")
    elif settings.score:
        lines.append("  score:")
        lines += [f"    {json.dumps(k)}: {_scalar(name)}" for k, name in settings.score.items()]
    if settings.labels:
        path = _scalar(_seen_from(file, settings.labels.path or ""))
        lines.append(_line(f"  labels: {{path: {path}}}", "joined on the key"))
    if settings.task:
        lines.append(f"  task: {settings.task}")
    delay = (model.lag or None) if settings.label_delay is None else settings.label_delay
    setting = "# label_delay: 7d" if delay is None else f"label_delay: {format_duration(delay)}"
    lag = "no labels are late in this file" + ", so checks will learn the delay" * (delay is None)
    if model.lag is None:
        lag = "no row has a label yet; check the target" + " and the key" * bool(settings.labels)
    elif model.lag:
        lag = f"the labels in this file are {format_duration(model.lag)} behind the rows"
    lines.append(_line(f"  {setting}", lag))
    lines.append(
        _line(f"  tolerance: {settings.tolerance}", "the smallest relative loss that alerts")
    )
    yield from ("# " * model.is_guess + line for line in lines)


def _line(setting: str, comment: str) -> str:
    return f"{setting:30}  # {_printable(comment)}" if comment else setting


def _printable(text: str) -> str:
    return "".join(character if character.isprintable() else " " for character in text)


def _list(names: list[str] | tuple[str, ...]) -> str:
    return f"[{', '.join(map(_scalar, names))}]"


def _scalar(value: str | int) -> str:
    """A value as YAML, quoted unless it is a plain word or path.

    >>> print(_scalar("price"), _scalar("null"), _scalar("a: ${b}"))
    price "null" "a: $${b}"
    """
    if isinstance(value, int):
        return str(value)
    if re.fullmatch(r"[a-zA-Z/][\w./-]*", value) and value.lower() not in ("null", "true", "false"):
        return value
    literal = re.sub(r"\$(?=\{\w+(:-[^}]*)?\})", "$$", value)
    return json.dumps(literal, ensure_ascii=not literal.isprintable())
