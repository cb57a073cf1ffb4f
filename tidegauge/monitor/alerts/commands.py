"""The commands that an alert offers, written so that they can be pasted."""

import re
import shlex
from dataclasses import replace
from pathlib import Path

from tidegauge.config.check import Check
from tidegauge.results import Result, drift_findings
from tidegauge.windows import as_typed

_PLAIN = re.compile(r"[\w ./:'+=,%()\\-]{1,400}")


def incident_commands(check: Check, result: Result | None) -> dict[str, str]:
    """Return the commands that show, silence and mark an open incident.

    A monitor's name cannot hold markup, so it needs no escaping.
    """
    name = shlex.quote(check.monitor.name)
    commands = {
        "Show its status": f"tidegauge status {name}",
        "Silence its reminders": f"tidegauge ack {name} --for 3d",
    }
    if result and (label := _likely_mark(result)):
        timezone = check.monitor.windows.timezone
        start, end = (as_typed(each, timezone) for each in (check.window.start, check.as_of))
        other = {"expected": "faulty", "faulty": "expected"}[label]
        either = "" if result.status == "invalid_data" else f" (or --as {other})"
        mark = f"tidegauge mark {name} --from {start} --to {end} --as {label}"
        commands[f"If this window is {label}, mark it{either}"] = mark
    return commands


def rerun_command(check: Check) -> dict[str, str]:
    """Return the command that checks this window again.

    A config path that could be read as markup is replaced by CONFIG, since an escaped path would
    not run.
    """
    command = check.command
    if not _PLAIN.fullmatch(command):
        command = replace(check, config=None if check.from_frame else Path("CONFIG")).command
    return {"After fixing the cause, run": command}


def _likely_mark(result: Result) -> str | None:
    """Guess how the window should be marked. Return None if only the model is worse."""
    if result.status != "drift":
        return "faulty"
    drifts = drift_findings(result.findings)
    if not drifts:
        return None
    return "faulty" if drifts[0].broken_pipeline else "expected"
