"""The base of every config section, its shared field types, and readable errors."""

from datetime import timedelta
from difflib import get_close_matches
from pathlib import Path
from typing import Annotated, Any, Self
from zoneinfo import available_timezones

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    PlainSerializer,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from tidegauge.errors import InputError
from tidegauge.windows import format_duration, parse_duration


def nearest(word: str, choices: list[str]) -> str:
    """A remedy for a misspelt name: the closest choice, or else the first few of them."""
    by_case = {choice.casefold(): choice for choice in choices}
    if close := get_close_matches(word.casefold(), by_case, n=1):
        return f"did you mean {by_case[close[0]]!r}?"
    return "choose from " + ", ".join(choices[:20]) + (", ..." if len(choices) > 20 else "")


class Section(BaseModel):
    """A frozen group of settings. Its errors never quote a value, which may be a secret."""

    model_config = ConfigDict(frozen=True, extra="forbid", hide_input_in_errors=True)

    @model_validator(mode="before")
    @classmethod
    def _refuse_unknown_keys(cls, given: Any) -> Any:
        if not isinstance(given, dict):
            return given
        known = [field.alias or name for name, field in cls.model_fields.items()]
        if unknown := [str(key) for key in given if key not in known]:
            raise ValueError("; ".join(f"unknown key {k!r}, {nearest(k, known)}" for k in unknown))
        return given

    @classmethod
    def parse(cls, given: Any, **context: Any) -> Self:
        """Validate, raising one InputError that lists every problem under its key."""
        try:
            return cls.model_validate(given, context=context)
        except ValidationError as error:
            problems = [
                (".".join(map(str, problem["loc"])), problem["msg"].removeprefix("Value error, "))
                for problem in error.errors()
                if problem["type"] != "default_factory_not_called"  # It only follows from another.
            ]
            lines = [f"{key}: {message}" if key else message for key, message in problems]
            raise InputError("\n".join(lines)) from None


def beside_config(path: str | Path, info: ValidationInfo) -> Path:
    """A relative path starts at the config's folder."""
    return Path((info.context or {}).get("folder", ""), Path(path).expanduser())


def as_list(given: Any) -> Any:
    """Accept a single item in place of a list."""
    return given if isinstance(given, list | tuple) else [given]


def _as_duration(given: Any) -> timedelta:
    if isinstance(given, timedelta):
        return given
    return timedelta(0) if given in (0, "0") else parse_duration(str(given))


def _positive(duration: timedelta) -> timedelta:
    if duration <= timedelta(0):
        raise ValueError("must be longer than zero; write it like 6h or 1d")
    return duration


def _known_zone(name: str) -> str:
    if name != "UTC" and name not in (zones := available_timezones()):
        raise ValueError(f"{name!r} is not a time zone, {nearest(name, sorted(zones))}")
    return name


def _as_names(given: Any) -> Any:
    """Accept one name or a list, as text, since YAML reads a name such as 2012 as a number."""
    names = [given] if isinstance(given, str | int) else given or []
    return [str(name) if type(name) is int else name for name in names]


Duration = Annotated[
    timedelta, BeforeValidator(_as_duration), PlainSerializer(format_duration, when_used="json")
]
Length = Annotated[Duration, AfterValidator(_positive)]
Timezone = Annotated[str, AfterValidator(_known_zone)]
Names = Annotated[tuple[str, ...], BeforeValidator(_as_names)]
