"""The database that holds the state of all monitors.

It is SQLite under ``TIDEGAUGE_HOME``, or the PostgreSQL that ``TIDEGAUGE_DATABASE_URL`` names.
Every function takes a monitor's name, and raises ``TransientError`` or ``InputError`` if the
database cannot be used. A failure is never treated as an empty store.
"""

from tidegauge.monitor.statuses import read_status
from tidegauge.monitor.store.checks import (
    mark_logged,
    read_checks,
    read_label_lags,
    revise_checks,
    revised_checks,
)
from tidegauge.monitor.store.history import add_mark, read_marks, read_profiles, save_profiles
from tidegauge.monitor.store.locks import lock
from tidegauge.monitor.store.outbox import mark_sent, mark_skipped, remove_sent
from tidegauge.monitor.store.pending import (
    Attempts,
    Progress,
    read_progress,
    save_pending,
    verdict_times,
)
from tidegauge.monitor.store.promotions import read_promotions, save_promotion
from tidegauge.monitor.store.recipients import Backlog, mark_untold, read_backlog
from tidegauge.monitor.store.records import (
    Acceptance,
    CheckRecord,
    MonitorState,
    PendingAlert,
    PendingUpload,
    Promotion,
    Retraining,
)
from tidegauge.monitor.store.renames import carry_over, other_monitors, read_fingerprint
from tidegauge.monitor.store.retrainings import ready_retraining, remove_retraining
from tidegauge.monitor.store.schemas import load_schema, save_schema
from tidegauge.monitor.store.state import editing_state, forget, read_state
from tidegauge.monitor.store.uploads import add_upload, pending_uploads, remove_upload, unpacked
from tidegauge.monitor.store.windows import (
    read_past,
    read_ranges,
    read_report,
    save_ranges,
    save_report,
    window_after,
)

__all__ = [
    "Acceptance",
    "Attempts",
    "Backlog",
    "CheckRecord",
    "MonitorState",
    "PendingAlert",
    "PendingUpload",
    "Progress",
    "Promotion",
    "Retraining",
    "add_mark",
    "add_upload",
    "carry_over",
    "editing_state",
    "forget",
    "load_schema",
    "lock",
    "mark_logged",
    "mark_sent",
    "mark_skipped",
    "mark_untold",
    "other_monitors",
    "pending_uploads",
    "read_backlog",
    "read_checks",
    "read_fingerprint",
    "read_label_lags",
    "read_marks",
    "read_past",
    "read_profiles",
    "read_progress",
    "read_promotions",
    "read_ranges",
    "read_report",
    "read_state",
    "read_status",
    "ready_retraining",
    "remove_retraining",
    "remove_sent",
    "remove_upload",
    "revise_checks",
    "revised_checks",
    "save_pending",
    "save_profiles",
    "save_promotion",
    "save_ranges",
    "save_report",
    "save_schema",
    "unpacked",
    "verdict_times",
    "window_after",
]
