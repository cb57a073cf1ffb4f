"""A monitor: what to read, when, and whom to tell."""

import hashlib
from datetime import datetime, timedelta
from typing import Annotated, Any, Self

from pydantic import BeforeValidator, ConfigDict, Field, PrivateAttr, model_validator

from tidegauge.config.base import Duration, Length, as_list
from tidegauge.config.calendar import Calendar
from tidegauge.config.channel import Channel
from tidegauge.config.operations import (
    Dask,
    Name,
    Retrain,
    Schedule,
    SecretAddress,
    Tracking,
    Validation,
    WebAddress,
)
from tidegauge.config.redaction import Secrets
from tidegauge.config.settings import Settings
from tidegauge.config.source import RowSource, Source
from tidegauge.config.timing import FixedDates, Windows
from tidegauge.errors import InputError
from tidegauge.windows import DAY, Bounds


class Monitor(Settings):
    """One config file.

    Attributes
    ----------
    source
        Where to read the rows. It is optional only for ``tidegauge.check``, which is given a frame.
    reference
        A separate source for the reference, such as the training file or a registered model.
    timeout
        How long a scheduled check may run before the Prefect server cancels it and alerts.
    catch_up
        The most missed windows that a run checks beside its own.
    ping
        The URL of a dead-man's switch. It is fetched after each check in which no step failed.
    cooldown
        The time between reminders about an incident that has not changed.
    ui_url
        Where people open the status pages. Links in alerts begin with it.
    retention
        How long the details of a check are kept. By default for ever.
    """

    model_config = ConfigDict(coerce_numbers_to_str=True)

    name: Name
    source: RowSource = Field(default_factory=Source.model_construct)
    reference: Source | None = None
    time_column: str
    windows: Windows = Windows()
    calendar: Calendar = Calendar()
    seed: Annotated[int, Field(ge=0)] | None = None
    validation: Validation = Validation()
    schedule: Schedule | None = None
    timeout: Length = timedelta(hours=2)
    catch_up: Annotated[int, Field(ge=0, le=10_000)] = 100
    ping: SecretAddress | None = None
    alerts: Annotated[tuple[Channel, ...], BeforeValidator(as_list)] = ()
    cooldown: Duration = 7 * DAY
    retrain: Retrain | None = None
    ui_url: WebAddress | None = None
    tracking: Tracking = Tracking()
    retention: Length | None = None
    dask: Dask | None = None

    _variables: dict[str, str] = PrivateAttr(default_factory=dict)

    def model_post_init(self, context: Any) -> None:
        self._variables = (context or {}).get("variables", {})

    @model_validator(mode="after")
    def _has_enough_periods(self) -> Self:
        planned = self.reference is None or isinstance(self.windows.reference, FixedDates)
        if planned and self.unit in (None, "period"):
            self.windows.require_resolution(self.alpha)
        return self

    @property
    def settings(self) -> Settings:
        """The part that decides a verdict. It holds no secret, so it may be stored or sent."""
        given = Settings.model_fields.keys() & self.model_fields_set
        fields = {name: getattr(self, name) for name in given}
        if self.performance:
            fields["performance"] = self.performance.model_copy(update={"labels": None})
        return Settings.model_construct(**fields)

    @property
    def secrets(self) -> Secrets:
        return Secrets(self._variables, self)

    def require_source(self) -> None:
        if not self.source.is_given:
            raise InputError(
                f"{self.name}: source is missing; add it, or pass the rows to tidegauge.check"
            )

    def bounds(self, as_of: datetime) -> Bounds:
        """The windows of the check that ends at ``as_of``."""
        return self.windows.bounds(as_of, own_reference=self.reference is not None)

    def seed_for(self, bounds: Bounds) -> int:
        """The configured seed, or one derived from the name and the window."""
        if self.seed is not None:
            return self.seed
        digest = hashlib.sha256(f"{self.name} {bounds.current.end.isoformat()}".encode())
        return int.from_bytes(digest.digest()[:4])
