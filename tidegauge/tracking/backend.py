"""Which MLflow server or database is meant, making it safe to use, and explaining its errors."""

import logging
import os
import re
import threading
from collections.abc import Callable
from concurrent.futures import Future, wait
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from importlib.metadata import PackageNotFoundError, distribution
from pathlib import Path
from typing import TYPE_CHECKING, Self, TypeVar
from urllib.parse import unquote

from tidegauge.config.environment import NO_TELEMETRY
from tidegauge.config.home import home
from tidegauge.config.operations import Tracking
from tidegauge.config.ports import LOOPBACK
from tidegauge.config.redaction import without_url_secrets
from tidegauge.errors import InputError, TidegaugeError, TransientError
from tidegauge.tracking.databases import SQLITE, prepare, require_current, sqlite_uri
from tidegauge.tracking.services import Service, service_of

if TYPE_CHECKING:
    from mlflow import MlflowClient

T = TypeVar("T")
Lock = Callable[[str], AbstractContextManager]  # Takes a name, and keeps other workers out.

UI_PORT = 5000
_DATABASES = ("sqlite", "postgresql", "mysql", "mssql")
_DEFAULTS = {
    # Left alone, one call to a hung server takes twenty minutes.
    "MLFLOW_HTTP_REQUEST_TIMEOUT": "15",
    "MLFLOW_HTTP_REQUEST_MAX_RETRIES": "0",
    "MLFLOW_LOGGING_LEVEL": "WARNING",
}


@dataclass(frozen=True)
class RunLink:
    """A check's MLflow run, and the page of it that shows the report, or else the result."""

    run_id: str
    url: str


@dataclass(frozen=True, kw_only=True)
class Backend:
    """An MLflow server or database. ``uri`` may hold a password; ``address`` never does."""

    uri: str = field(repr=False)
    ui_url: str | None = None

    @classmethod
    def of(cls, tracking: Tracking) -> Self:
        """The configured one, else ``MLFLOW_TRACKING_URI``, else the one in the home folder."""
        uri = _uri_of(tracking)
        if "://" not in uri and re.search(r"@|:\d+/?$", uri):
            raise InputError("tracking.uri or MLFLOW_TRACKING_URI lacks a scheme; add http://")
        return cls(uri=uri, ui_url=tracking.ui_url)

    @property
    def address(self) -> str:
        return without_url_secrets(self.uri)

    @property
    def is_database(self) -> bool:
        return self.uri.startswith(_DATABASES)

    @property
    def has_server(self) -> bool:
        return _has_server(self.uri)

    @property
    def service(self) -> Service:
        return service_of(self.uri)

    @property
    def is_own(self) -> bool:
        """Whether it is the database in the home folder, which tidegauge alone looks after."""
        return self.file == _own_file().resolve()

    @property
    def file(self) -> Path | None:
        """The database, if it is SQLite."""
        path = unquote(self.uri.removeprefix(SQLITE).partition("?")[0])
        return Path(path).resolve() if self.uri.startswith(SQLITE) else None

    @property
    def artifact_root(self) -> Path:
        """Where files go when no server decides. MLflow would take the working directory."""
        return (self.file.parent if self.file else home()) / "mlartifacts"

    @property
    def ui(self) -> str:
        served = self.address if self.has_server else f"http://{LOOPBACK}:{UI_PORT}"
        return without_url_secrets(self.ui_url or self.service.site(self.uri) or served).rstrip("/")

    def link(self, experiment_id: str, run_id: str, artifact: str = "report.html") -> RunLink:
        page = self.service.run_page(self.uri, self.ui, experiment_id, run_id, artifact)
        return RunLink(run_id, page)

    def client(self) -> "MlflowClient":
        """A client. It creates the tables of an empty database, so hold a lock around the call."""
        from mlflow import MlflowClient

        if self.service.plugin:
            distribution(self.service.plugin)  # Without it, MLflow only fails to find the scheme.
        for uri in (self.uri, os.environ.get("MLFLOW_REGISTRY_URI", "")):
            if uri.startswith(_DATABASES):
                require_current(uri, without_url_secrets(uri))
        return MlflowClient(self.uri)

    def ready(self) -> Self:
        """Set MLflow up, create its database if it is a new SQLite file, and migrate our own."""
        prepare_mlflow()
        if self.file:
            try:
                prepare(self.file, self.artifact_root, is_own=self.is_own)
            except Exception as error:
                raise self._explain(error) from None
        return self

    def attempt(self, work: Callable[[], T], *, seconds: float) -> T:
        """Do ``work`` against MLflow, giving up after ``seconds`` whatever it is stuck on."""
        outcome: Future[T] = Future()

        def run() -> None:
            try:
                outcome.set_result(work())
            except Exception as error:
                outcome.set_exception(error)

        threading.Thread(target=run, daemon=True).start()
        if not wait([outcome], seconds).done:
            raise TransientError(f"MLflow at {self.address} did not answer within {seconds:g} s")
        if error := outcome.exception():
            raise self._explain(error) from None  # MLflow's own messages quote the password.
        return outcome.result()

    def _explain(self, error: BaseException) -> TidegaugeError:
        if isinstance(error, TidegaugeError):
            return error
        if isinstance(error, PackageNotFoundError):
            return InputError(f"MLflow at {self.address} needs {error.name}; install it")
        status = getattr(error, "get_http_status_code", lambda: 500)()
        while cause := error.__cause__ or error.__context__:
            error = cause
        reason = " ".join(without_url_secrets(str(error)).split())[:300]
        if isinstance(error, ImportError):
            return InputError(f"MLflow at {self.address} needs a package: {reason}; install it")
        if status >= 500 or status in (408, 409, 429):
            return TransientError(f"MLflow at {self.address} failed: {reason}")
        return InputError(
            f"MLflow at {self.address} refused: {reason}; check tracking.uri or "
            "MLFLOW_TRACKING_URI, and the credentials"
        )


def is_local(tracking: Tracking) -> bool:
    """Whether links to MLflow lead to a server that only ``tidegauge ui`` starts."""
    return not (tracking.ui_url or _has_server(_configured_uri(tracking)))


def _has_server(uri: str) -> bool:
    return uri.startswith(("http", "databricks", "azureml"))


def _own_file() -> Path:
    return home() / "mlflow.db"


def _uri_of(tracking: Tracking) -> str:
    return _configured_uri(tracking) or sqlite_uri(_own_file())


def _configured_uri(tracking: Tracking) -> str:
    configured = tracking.uri and tracking.uri.get_secret_value()
    return configured or os.environ.get("MLFLOW_TRACKING_URI", "")


def prepare_mlflow() -> None:
    """Set MLflow up for unattended use, before it is imported."""
    for name, value in (NO_TELEMETRY | _DEFAULTS).items():
        os.environ.setdefault(name, value)
    # It would print the server's address, password included, into the output of --json.
    os.environ["MLFLOW_SUPPRESS_PRINTING_URL_TO_STDOUT"] = "true"
    logging.getLogger("mlflow.store.db.utils").addFilter(_has_no_traceback)


def _has_no_traceback(record: logging.LogRecord) -> bool:
    """MLflow logs a database's error, with its SQL, and then raises it for us to explain."""
    return not record.exc_info
