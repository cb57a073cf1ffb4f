"""The command line. Each command is imported when it is called, so that help is instant."""

import os
import sys
from contextlib import redirect_stderr, redirect_stdout
from typing import Any, TextIO

from cyclopts import App, CycloptsError

from tidegauge.config.process import spare_the_collector
from tidegauge.errors import TidegaugeError, explaining_the_disk

COULD_NOT_CHECK = 2

_COMMANDS = {
    "demo": ("demo:demo", "Run the whole pipeline on generated data."),
    "compare": ("compare:compare", "Compare two files, without Prefect or MLflow."),
    "init": ("init:init", "Inspect a table and write a config for it."),
    "run": ("run:run", "Check one window: validate, test, alert and log."),
    "backfill": ("run:backfill", "Check and log past windows, without alerts."),
    "serve": ("schedule:serve", "Run monitors on their schedules, on this machine."),
    "deploy": ("schedule:deploy", "Schedule monitors on a Prefect work pool."),
    "status": ("status:status", "Show the status of each monitor."),
    "ack": ("incident:ack", "Silence an open incident until it worsens or ends."),
    "test-alert": ("incident:test_alert", "Send a test alert to each channel."),
    "accept": ("incident:accept", "Accept drifted data as the new reference."),
    "mark": ("mark:mark", "Leave a time range out of the history."),
    "retire": ("incident:retire", "Hide a monitor from the status pages."),
    "prune": ("prune:prune", "Delete the details of old checks."),
    "backtest": ("backtest:backtest", "Replay a monitor over history, sending nothing."),
    "ui": ("ui:ui", "Serve the status pages, and MLflow."),
}


def _make_app(called: list[str]) -> App:
    """A summary lists a command without importing it, but would hide the called one's docstring."""
    made = App(name="tidegauge", help="A data drift monitor whose alerts you can believe.")
    for order, (name, (target, summary)) in enumerate(_COMMANDS.items()):
        listed = None if name in called else summary
        made.command(f"tidegauge.cli.{target}", name=name, help=listed, sort_key=order)
    return made


app = _make_app(sys.argv[1:2])


class _Pipe:
    """A stream whose reader may leave, as ``head`` does, or a log whose disk may fill.

    The command goes on to its alerts and its exit code.
    """

    def __init__(self, stream: TextIO) -> None:
        self._stream, self._is_log = stream, stream is sys.stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._stream, name)

    def write(self, text: str) -> int:
        try:
            self._stream.write(text)
            self._stream.flush()
        except OSError as error:
            if not (self._is_log or isinstance(error, BrokenPipeError)):
                raise
            os.dup2(os.open(os.devnull, os.O_WRONLY), self._stream.fileno())
        return len(text)


def main() -> None:
    """Run a command, which returns its exit code. A crash exits 2, never 0 or 1."""
    spare_the_collector()
    out, err = (stream and _Pipe(stream) for stream in (sys.stdout, sys.stderr))
    with redirect_stdout(out), redirect_stderr(err):
        _run()


def _run() -> None:
    try:
        with explaining_the_disk():
            sys.exit(app(exit_on_error=False, result_action="return_value") or 0)
    except SystemExit:
        raise
    except CycloptsError:
        pass  # Already printed.
    except TidegaugeError as error:
        print(f"tidegauge: {error}", file=sys.stderr)
    except BaseException:  # A panic in Polars is no Exception.
        sys.excepthook(*sys.exc_info())
    sys.exit(COULD_NOT_CHECK)
