"""One place where alerts go: its address, its format and which alerts it takes."""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, SecretStr, model_validator

from tidegauge.config.base import Section, as_list
from tidegauge.config.operations import matching
from tidegauge.config.redaction import urls_unlogged

Format = Literal["json", "slack", "teams", "discord", "pagerduty"]
_Status = Literal["drift", "invalid_data", "insufficient_data", "check_failed", "notice"]
_Statuses = Annotated[tuple[_Status, ...], BeforeValidator(as_list), Field(min_length=1)]
_BlockSlug = Annotated[str, matching(r"[\w-]+/[\w-]+", "write it like slack-webhook/ml-alerts")]
_Trimmed = Annotated[
    SecretStr, BeforeValidator(lambda given: given.strip() if isinstance(given, str) else given)
]

# Slack's workflow triggers take fields of any name, and Discord's /slack path takes a text.
_SERVICES: dict[Format, str] = {
    "slack": r"hooks\.slack(-gov)?\.com(:\d+)?/services/",
    "teams": r"[\w.-]+\.(logic\.azure\.(com|us|cn)|api\.powerplatform\.com|webhook\.office\.com)"
    r"(:\d+)?/",
    "discord": r"(\w+\.)?discord(app)?\.com(:\d+)?/api/(v\d+/)?webhooks/[^/]+/[^/?]+/?(\?|$)",
    "pagerduty": r"events\.(eu\.)?pagerduty\.com(:\d+)?/v2/enqueue",
}


class Channel(Section):
    """One place where alerts go.

    Attributes
    ----------
    webhook
        A URL that takes the alert by POST, with ``headers``.
    format
        The format of the webhook's payload. By default it is detected from the URL, or else is
        tidegauge's own JSON.
    routing_key
        The integration key of a webhook in PagerDuty's format.
    notify
        An Apprise URL.
    block
        The slug of a Prefect notification block.
    min_severity
        The lowest severity that it receives. A window that could not be tested counts as major.
    statuses
        If given, it receives only alerts with these statuses.
    """

    webhook: _Trimmed | None = None
    headers: dict[str, _Trimmed] = Field(default_factory=dict)
    format: Format | None = None
    routing_key: _Trimmed | None = None
    notify: _Trimmed | None = None
    block: _BlockSlug | None = None
    min_severity: Literal["negligible", "minor", "moderate", "major"] = "negligible"
    statuses: _Statuses | None = None

    @property
    def kind(self) -> str:
        return "webhook" if self.webhook else "notify" if self.notify else "block"

    @property
    def address(self) -> str:
        """The URL or slug. It may hold a token."""
        url = self.webhook or self.notify
        return url.get_secret_value() if url else str(self.block)

    @property
    def webhook_format(self) -> Format:
        """The format that is set, or else that of the service at the webhook's address."""
        address = self.address.partition("://")[2].lower()
        known = (name for name, pattern in _SERVICES.items() if re.match(pattern, address))
        return self.format or next(known, "json")

    @model_validator(mode="before")
    @classmethod
    def _needs_a_kind(cls, given: Any) -> Any:
        if isinstance(given, str):
            raise ValueError("say what it is: {webhook: URL}, {notify: URL} or {block: SLUG}")
        return given

    @model_validator(mode="after")
    def _check(self) -> Self:
        if sum(map(bool, (self.webhook, self.notify, self.block))) != 1:
            raise ValueError(
                "give one of webhook, notify and block; put each further channel in its own list "
                "item"
            )
        if self.webhook:
            self._check_webhook()
        elif own := [key for key in ("headers", "format", "routing_key") if getattr(self, key)]:
            raise ValueError(f"only a webhook takes {' and '.join(own)}; leave that out")
        if self.notify:
            from apprise import Apprise

            with urls_unlogged():
                if not Apprise().add(self.address):
                    raise ValueError("notify is not a URL that Apprise knows; see its service list")
        return self

    def _check_webhook(self) -> None:
        if not re.fullmatch(r"(?i)https?://[^\s/]\S*", self.address):
            raise ValueError("webhook is not an http(s) URL; for slack:// and the like use notify")
        if self.webhook_format == "pagerduty" and not self.routing_key:
            raise ValueError("PagerDuty needs routing_key; give its Events API v2 integration key")
        if self.routing_key and self.webhook_format != "pagerduty":
            raise ValueError("only PagerDuty takes routing_key; add format: pagerduty or remove it")
