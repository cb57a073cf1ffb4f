"""Checks that wait for MLflow. Each is one row with all of its files, so any worker can log it."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime
from io import BytesIO
from pathlib import Path
from tempfile import TemporaryDirectory
from zipfile import BadZipFile, ZipFile

from sqlalchemy import select

from tidegauge.errors import InputError
from tidegauge.monitor.store.past import update_window
from tidegauge.monitor.store.records import PendingUpload
from tidegauge.monitor.store.rows import insert_upload
from tidegauge.monitor.store.session import transaction
from tidegauge.monitor.store.tables import states, uploads
from tidegauge.tracking import RunLink


def add_upload(monitor_name: str, window_end: datetime, folder: Path) -> None:
    """Queue the files in ``folder``. Each rerun has its own row, so none is overwritten."""
    with transaction(monitor_name) as connection:
        now = datetime.now(UTC)
        insert_upload(connection, monitor_name, folder, window_end=window_end, queued_at=now)


def pending_uploads(monitor_name: str) -> list[PendingUpload]:
    """Return the queued checks, the latest window first."""
    query = (
        select(uploads.c.id, uploads.c.window_end, uploads.c.queued_at)
        .where(uploads.c.monitor == monitor_name)
        .order_by(uploads.c.window_end.desc(), uploads.c.id.desc())
    )
    with transaction(monitor_name) as connection:
        return [PendingUpload(**row) for row in connection.execute(query).mappings()]


@contextmanager
def unpacked(monitor_name: str, upload: PendingUpload) -> Iterator[Path]:
    """A temporary folder with the upload's files."""
    with transaction(monitor_name) as connection:
        bundle = connection.scalar(select(uploads.c.bundle).where(uploads.c.id == upload.id))
    with TemporaryDirectory(prefix="tidegauge-") as folder:
        try:
            ZipFile(BytesIO(bundle or b"")).extractall(folder)
        except BadZipFile:
            raise InputError(
                f"row {upload.id} of the store's table {uploads.name} is damaged; delete it, and "
                f"backfill the window that ends at {upload.window_end.isoformat()}"
            ) from None
        yield Path(folder)


def remove_upload(monitor_name: str, upload: PendingUpload, link: RunLink) -> None:
    """Take a check that is now in MLflow off the queue, and give its retraining the link."""
    own = states.c.monitor == monitor_name
    with transaction(monitor_name, exclusive=True) as connection:
        due = connection.scalar(select(states.c.retraining).where(own))
        if due and due.current_end == upload.window_end:
            due.mlflow_run_id, due.mlflow_run_url = link.run_id, link.url
            connection.execute(states.update().where(own).values(retraining=due))
        update_window(connection, monitor_name, upload.window_end, mlflow_url=link.url)
        connection.execute(uploads.delete().where(uploads.c.id == upload.id))
