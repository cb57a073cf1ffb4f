"""The sections of a config that say what to start, and where to compute and log."""

import re
import unicodedata
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr

from tidegauge.config.base import Duration, Section, as_list, beside_config
from tidegauge.windows import parse_duration

_MAX_SUITE_BYTES = 10_000_000


def matching(pattern: str, remedy: str) -> AfterValidator:
    def check(text: str) -> str:
        if not re.fullmatch(pattern, text):
            raise ValueError(remedy)
        return text

    return AfterValidator(check)


def _as_schedule(given: Any) -> str:
    text = " ".join(str(given).split())
    with suppress(ValueError):
        if re.fullmatch(r"@[a-z]+|(\S+ ){4}\S+", text) or parse_duration(text):
            return text
    raise ValueError("is neither five cron fields nor a duration; write it like '0 6 * * *' or 1h")


def _as_web_address(url: SecretStr) -> SecretStr:
    if not re.fullmatch(r"https?://\S+", url.get_secret_value(), re.IGNORECASE):
        raise ValueError("is not a web address; begin it with https://")
    return url


def _within_size_limit(suite: Path) -> Path:
    with suppress(OSError):  # The check reports a file that cannot be read, and alerts on it.
        if suite.stat().st_size > _MAX_SUITE_BYTES:
            raise ValueError("is a file of over 10 MB; give the suite's JSON")
    return suite


Name = Annotated[
    str,
    AfterValidator(lambda name: unicodedata.normalize("NFC", name)),
    matching(r"\w([\w .-]{0,98}\w)?", "use up to 100 letters, digits, spaces and _ - ."),
]
Schedule = Annotated[str, BeforeValidator(_as_schedule)]
WebAddress = Annotated[
    str, matching(r"https?://[^\s/@?#]+(/[^\s?#]*)?", "write it like https://drift.example.com")
]
SuiteFile = Annotated[Path, AfterValidator(beside_config), AfterValidator(_within_size_limit)]
SecretAddress = Annotated[SecretStr, AfterValidator(_as_web_address)]


class Retrain(Section):
    """The Prefect deployment to start once a material drift has lasted ``after`` windows.

    With ``performance``, it is the model's loss that must last. Labels must also show that loss,
    since there is nothing new to train on before they come, unless ``on_estimate`` is set.
    """

    deployment: Annotated[str, matching(r"[^/]+/[^/]+", "write it as FLOW-NAME/DEPLOYMENT-NAME")]
    after: Annotated[int, Field(ge=1)] = 2
    on_estimate: bool = False


class Validation(Section):
    """The user's own expectations: a suite that Great Expectations saved, and any written here."""

    suite: SuiteFile | None = None
    expectations: Annotated[tuple[dict[str, Any], ...], BeforeValidator(as_list)] = ()


class Dask(Section):
    """The scheduler of a Dask cluster, and how long to wait for a worker that fits."""

    address: str
    wait: Duration = timedelta(seconds=30)


class Tracking(Section):
    """The MLflow server or database that gets a run for each check.

    Attributes
    ----------
    uri
        By default ``MLFLOW_TRACKING_URI``, or else a SQLite file under ``TIDEGAUGE_HOME``.
    ui_url
        Where people open MLflow, if not at ``uri``. Links in alerts begin with it.
    experiment
        By default the monitor's name.
    registered_model
        Register each check's classifier as a version of the model of this name.
    detail
        With ``auto``, a quiet check keeps its verdict and result. With ``full``, it also keeps its
        report, models, every metric and a Prefect task for each step, as other checks do.
    """

    uri: SecretStr | None = None
    ui_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=250)] | None = None
    registered_model: Annotated[str, Field(pattern=r"^[^/:]{1,250}$")] | None = None
    detail: Literal["auto", "full"] = "auto"
