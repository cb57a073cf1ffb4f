"""``tidegauge demo``"""

from collections.abc import Iterator
from pathlib import Path
from runpy import run_path
from types import SimpleNamespace
from typing import TYPE_CHECKING

from rich.table import Table

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.run import run_flow
from tidegauge.cli.session import prefect_session
from tidegauge.cli.summary import metric_cells
from tidegauge.cli.terminal import console, plain_text, say
from tidegauge.config.home import home
from tidegauge.demo.deliveries import CHANGE, END, ONSET
from tidegauge.demo.files import NAMES, write_files
from tidegauge.demo.inbox import Inbox
from tidegauge.errors import InputError
from tidegauge.monitor import store
from tidegauge.windows import DAY

if TYPE_CHECKING:
    from tidegauge.monitor.receipt import Receipt

_MONITOR = "tidegauge-demo-model"
_ORDERS_CONFIG = """\
name: tidegauge-demo
source: {path: orders.parquet}
time_column: ordered_at
windows: {current: 1d, reference: 28d}
columns: {key: order_id}
schedule: "0 6 * * *"
"""
_ROLLOUT = 2 * DAY
_STORY = {ONSET - DAY: "An ordinary day.", ONSET: f"Today {CHANGE}."}


def demo(*, files: Path | None = None) -> int:
    """Watch a small model through drift, a loss, late labels, retraining and recovery.

    Parameters
    ----------
    files
        Only write the guides' tables, model script and config to this folder.
    """
    if files:
        return _write_only(files)
    folder = home() / "demo"
    config = _reset(folder)
    console.print(
        "A model predicts which food deliveries will be late, and its labels come a day later. "
        "Each day's check is a Prefect flow. Starting Prefect...\n"
    )
    quiet = config.read_text("utf-8")
    with Inbox() as inbox, prefect_session():
        config.write_text(f"{quiet}alerts: [{{webhook: '{inbox.url}'}}]\n", "utf-8")
        try:
            receipts = list(_days(config))
        finally:
            config.write_text(quiet, "utf-8")
    _heading("The checks, now that their labels have arrived")
    console.print(_figures())
    _heading("Next")
    say("tidegauge ui              see these checks on the status pages and in MLflow")
    say("tidegauge init YOUR_DATA  set up a monitor for your own table")
    say(f"The config and the model's code are late.yaml and late.py in {folder}")
    has_recovered = any(alert["kind"] == "recovered" for alert in inbox.received)
    return 0 if has_recovered and not any(each.owed for each in receipts) else COULD_NOT_CHECK


def _write_only(folder: Path) -> int:
    if taken := [name for name in NAMES if (folder / name).exists()]:
        raise InputError(f"{folder} already has {', '.join(taken)}; give --files an empty folder")
    try:
        write_files(folder)
    except OSError as error:
        raise InputError(f"cannot write to {folder}: {error.strerror}; change --files") from None
    say(f"Wrote {', '.join(NAMES)} in {folder.resolve()}")
    return 0


def _reset(folder: Path) -> Path:
    """Write the demo's files, and return its config.

    The previous demo's scores and incident are deleted, since they would suppress the alerts.
    """
    write_files(folder, _MONITOR)
    (folder / "orders.yaml").write_text(_ORDERS_CONFIG)
    (folder / "scored.parquet").unlink(missing_ok=True)
    for monitor in (_MONITOR, "tidegauge-demo"):
        store.forget(monitor)
    return folder / "late.yaml"


def _days(config: Path) -> Iterator["Receipt"]:
    """Score and check one day at a time, until the monitor has judged a retrained version."""
    from tidegauge.flows.in_process import deploy

    model = SimpleNamespace(**run_path(str(config.with_name("late.py"))))
    retraining = deploy(model.retrain, "retrain")
    say(model.train(), model.promote())
    start, story = ONSET - DAY, dict(_STORY)
    while start < END:
        _heading(f"{start:%A} {start.day} {start:%B}", story.get(start))
        model.score(f"{start + DAY:%Y-%m-%d}")
        receipt = run_flow(config, start + DAY)
        _print(receipt)
        yield receipt
        if receipt.retraining:
            retraining.work()
            say(f"It has trained a new version, which the owner promotes. {model.promote()}")
        if receipt.owed or any(key.endswith("is judged") for key in receipt.result.notices):
            return
        start += DAY
        if any(alert.kind == "recovered" for alert in receipt.alerts):
            start += _ROLLOUT
            story[start] = "A few days later, the new version's predictions have labels."


def _heading(title: str, story: str | None = None) -> None:
    console.print()
    console.rule(title)
    say(*filter(None, [story]))


def _print(receipt: "Receipt") -> None:
    result = receipt.result
    console.print(plain_text(result.summary, "red" if result.alerting else "green"))
    for alert in receipt.alerts:
        console.print(plain_text(f"Alert sent: {alert.title}", "bold"))
        for notice in alert.notices:
            console.print(plain_text(f"- {notice}"))
    if receipt.retraining:
        say(f"Retraining started: the Prefect flow run {receipt.retraining}.")
    say(*(f"tidegauge: {line}" for line in receipt.delays + receipt.owed), stderr=True)


def _figures() -> Table:
    """Tabulate the stored checks, whose realized metrics later checks have updated."""
    table = Table("Day", "Version", "Estimated ROC AUC (90%)", "Realized", box=None, pad_edge=False)
    for result in filter(None, (each.result for each in store.read_checks(_MONITOR))):
        _, estimated, realized = metric_cells(auc := result.performance["roc_auc"])
        table.add_row(
            f"{result.current.start:%Y-%m-%d}",
            str(result.model_version).rpartition("/")[2],
            estimated,
            "no labels yet" if auc.realized is None else realized,
        )
    return table
