"""``tidegauge demo``"""

from tidegauge.cli import COULD_NOT_CHECK
from tidegauge.cli.run import print_receipt, run_flow
from tidegauge.cli.session import prefect_session
from tidegauge.cli.summary import console, print_result, say
from tidegauge.config.home import home
from tidegauge.config.load import load_monitor
from tidegauge.demo import orders
from tidegauge.demo.inbox import Inbox
from tidegauge.monitor import store
from tidegauge.windows import DAY

_CONFIG = """\
name: tidegauge-demo
source: {path: orders.parquet}
time_column: ordered_at
windows: {current: 1d, reference: 28d}
columns: {key: order_id}
schedule: "0 6 * * *"
"""


def demo() -> int:
    """Check a quiet day and a drifted day of generated orders, and receive the alert."""
    folder = home() / "demo"
    folder.mkdir(exist_ok=True)
    table, config = orders.orders(), folder / "orders.yaml"
    table.write_parquet(folder / "orders.parquet")
    config.write_text(_CONFIG)
    store.forget(load_monitor(config).name)  # The last demo's incident would silence this one.
    console.print(
        f"{len(table):,} generated food orders over {orders.DAYS} days, no two days alike. "
        "Each check tests one day against 28, as a Prefect flow. Starting Prefect..."
    )
    days = {orders.END - DAY: "An ordinary day.", orders.END: f"The next day, {orders.FAULT}."}
    with Inbox() as inbox, prefect_session():
        config.write_text(f"{_CONFIG}alerts: [{{webhook: '{inbox.url}'}}]\n")
        try:
            for end, story in days.items():
                console.print()
                console.rule(f"{end - DAY:%A %d %B %Y}")
                console.print(f"{story}\n")
                receipt = run_flow(config, end)
                print_result(receipt.result, as_json=False)
                print_receipt(receipt, load_monitor(config))
        finally:
            config.write_text(_CONFIG)
    console.print()
    console.rule("What the webhook received")
    for alert in inbox.received:
        say(*alert["text"].splitlines())
    console.rule("Next")
    console.print("tidegauge ui              both runs in MLflow; the report is under Artifacts")
    console.print("tidegauge init YOUR_DATA  a monitor for a table of your own")
    say(f"The demo's config is {config}")
    return 0 if inbox.received and not receipt.owed else COULD_NOT_CHECK
