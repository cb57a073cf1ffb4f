"""The sections of a config that say whom to tell, what to start, and where to compute and log."""

import re
import unicodedata
from contextlib import suppress
from datetime import timedelta
from pathlib import Path
from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, SecretStr, model_validator

from tidegauge.config.base import Duration, Section, as_list, beside_config
from tidegauge.config.redaction import urls_unlogged
from tidegauge.windows import parse_duration


def _matching(pattern: str, remedy: str) -> AfterValidator:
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


Name = Annotated[
    str,
    AfterValidator(lambda name: unicodedata.normalize("NFC", name)),
    _matching(r"\w([\w .-]{0,98}\w)?", "use up to 100 letters, digits, spaces and _ - ."),
]
Schedule = Annotated[str, BeforeValidator(_as_schedule)]
WebAddress = Annotated[
    str, _matching(r"https?://[^\s/@?#]+(/[^\s?#]*)?", "write it like https://drift.example.com")
]
_BlockSlug = Annotated[str, _matching(r"[\w-]+/[\w-]+", "write it like slack-webhook/ml-alerts")]
_Trimmed = Annotated[
    SecretStr, BeforeValidator(lambda given: given.strip() if isinstance(given, str) else given)
]


class Channel(Section):
    """One place where alerts go.

    Attributes
    ----------
    webhook
        A URL that takes the alert as JSON by POST, with ``headers``.
    notify
        An Apprise URL.
    block
        The slug of a Prefect notification block.
    """

    webhook: _Trimmed | None = None
    headers: dict[str, _Trimmed] = Field(default_factory=dict)
    notify: _Trimmed | None = None
    block: _BlockSlug | None = None
    min_severity: Literal["negligible", "minor", "moderate", "major"] = "negligible"

    @property
    def kind(self) -> str:
        return "webhook" if self.webhook else "notify" if self.notify else "block"

    @property
    def address(self) -> str:
        """The URL or slug. It may hold a token."""
        url = self.webhook or self.notify
        return url.get_secret_value() if url else str(self.block)

    @model_validator(mode="before")
    @classmethod
    def _needs_a_kind(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("say what it is: {webhook: URL}, {notify: URL} or {block: SLUG}")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.webhook, self.notify, self.block))) != 1:
            raise ValueError("give one of webhook, notify and block; list further channels apart")
        if self.headers and not self.webhook:
            raise ValueError("only a webhook takes headers; remove them")
        if self.webhook and not re.fullmatch(r"(?i)https?://[^\s/]\S*", self.address):
            raise ValueError("webhook is not an http(s) URL; for slack:// and the like use notify")
        if self.notify:
            from apprise import Apprise

            with urls_unlogged():
                if not Apprise().add(self.address):
                    raise ValueError("notify is not a URL that Apprise knows; see its service list")
        return self


class Retrain(Section):
    """The Prefect deployment to start once a material drift has lasted ``after`` windows.

    With ``performance``, it is the model's loss that must last. Labels must also show that loss,
    since there is nothing new to train on before they come, unless ``on_estimate`` is set.
    """

    deployment: Annotated[str, _matching(r"[^/]+/[^/]+", "write it as FLOW-NAME/DEPLOYMENT-NAME")]
    after: Annotated[int, Field(ge=1)] = 2
    on_estimate: bool = False


class Validation(Section):
    """The user's own expectations: a suite that Great Expectations saved, and any written here."""

    suite: Annotated[Path, AfterValidator(beside_config)] | None = None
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
    """

    uri: SecretStr | None = None
    ui_url: Annotated[str, Field(pattern=r"^https?://")] | None = None
    experiment: Annotated[str, Field(min_length=1, max_length=250)] | None = None
    registered_model: Annotated[str, Field(pattern=r"^[^/:]{1,250}$")] | None = None
