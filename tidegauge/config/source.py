"""Where rows come from, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import AfterValidator, Field, PrivateAttr, SecretStr, ValidationInfo, model_validator

from tidegauge.config.base import Names, Section
from tidegauge.config.redaction import Secrets

Format = Literal[
    "parquet", "csv", "jsonl", "json", "arrow", "excel", "numpy", "delta", "iceberg", "images"
]
MODEL_URI = r"models:/([^/]+?)(?:@([\w-]+)|/([1-9]\d*))"


class Parsing(Section):
    """How to parse a file. Each setting is detected automatically unless it is ambiguous.

    Attributes
    ----------
    date_format
        The format of dates, such as %d/%m/%Y.
    time_of_day
        A column of hours or clock times, to combine with a time column that has only dates.
    decimal
        The decimal mark.
    null_values
        Text that means a missing value, in addition to the usual spellings such as NA.
    encoding
        The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
    delimiter
        What separates the cells of a CSV file.
    skip_rows
        The number of lines above the header.
    sheet
        The sheet of a workbook, or the array of an .npz file.
    """

    date_format: str | None = None
    time_of_day: str | None = None
    decimal: Literal[".", ","] | None = None
    null_values: Names = ()
    encoding: str | None = None
    delimiter: Annotated[str, Field(min_length=1, max_length=1)] | None = None
    skip_rows: Annotated[int, Field(ge=0)] | None = None
    sheet: str | None = None

    def spelling(self, key: str) -> str:
        """The name of a setting in a monitor's config, or its flag on the command line."""
        return f"the source's {key}" if isinstance(self, Source) else f"--{key.replace('_', '-')}"


class Storage(Section):
    """An S3-compatible store. What is left out comes from the usual AWS variables and files."""

    endpoint_url: str | None = None
    region: str | None = None
    profile: str | None = None
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if bool(self.access_key_id) != bool(self.secret_access_key):
            raise ValueError("access_key_id and secret_access_key go together")
        if self.profile and self.access_key_id:
            raise ValueError("give either a profile or keys")
        return self


class Source(Parsing):
    """Files at ``path``, a ``table`` or ``query`` at a database's ``url``, or a ``function``.

    A reference may instead name a registered ``model``, for the data that it was trained on.
    ``time_partitions`` are the ``key=value`` folders that were made from the time column.
    The validation context may hold ``folder``, against which relative paths resolve, and
    ``variables`` from the environment, whose values are never shown.
    """

    path: str | None = None
    format: Format | None = None
    storage: Storage = Storage()
    time_partitions: Names = ()
    url: SecretStr | None = None
    table: str | None = None
    query: str | None = None
    function: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None
    model: str | None = None

    _folder: Path = PrivateAttr(Path())
    _variables: dict[str, str] = PrivateAttr({})
    _version: str | None = PrivateAttr(None)
    _delta_version: int | None = PrivateAttr(None)

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if self.model is not None and not re.fullmatch(MODEL_URI, self.model):
            raise ValueError("write model as models:/NAME@ALIAS or models:/NAME/3")
        if sum(bool(place) for place in (self.path, self.url, self.function, self.model)) != 1:
            raise ValueError(
                "give one of path, url (with table or query) and function, or a reference's model"
            )
        if bool(self.table) + bool(self.query) != bool(self.url):
            raise ValueError("url goes with either table or query")
        context = info.context or {}
        if folder := context.get("folder"):
            self._folder = Path(folder).absolute()
        self._variables |= context.get("variables", {})
        return self

    @property
    def is_given(self) -> bool:
        """False if the config has no source, because its rows are passed to ``tidegauge.check``."""
        return bool(self.path or self.url or self.function or self.model)

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    def start_at(self, folder: Path) -> None:
        """Have relative paths start at the folder of a shared file."""
        self._folder = folder

    @property
    def delta_version(self) -> int | None:
        """The version to read of a Delta table, if not the latest."""
        return self._delta_version

    def at_version(self, version: str, path: str, delta_version: int | None = None) -> Self:
        """This model's source, once the training data of a version such as churn/3 is found."""
        found = self.model_copy(update={"path": path})
        found._version, found._delta_version = version, delta_version
        return found

    def identify(self) -> str:
        """As ``describe``, but the same for every version of a model."""
        parts = re.fullmatch(MODEL_URI, self.model or "")
        return self.redact(f"models:/{parts[1]}") if parts else self.describe()

    def describe(self) -> str:
        """Where the rows come from, with no secret in it.

        >>> Source(url="postgresql://ann:hunter2@db/shop?sslpassword=x", table="orders").describe()
        'orders at postgresql://db/shop'
        """
        if self._version:
            return self.redact(f"models:/{self._version}")
        if self.url is None:
            return self.redact(self.path or self.function or self.model or "a data frame")
        scheme, _, rest = self.url.get_secret_value().partition("://")
        place = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if rest else "a database"
        if re.search(r"\?.*@", rest):  # Either a password or an option holds one of the two.
            place = scheme
        return self.redact(f"{self.table or 'a query'} at {place}")

    def redact(self, text: str) -> str:
        """``text`` with this source's secrets masked."""
        return Secrets(self._variables, self).hide(text)


def _without_model(source: Source) -> Source:
    if source.model:
        raise ValueError("only the reference can be a model; give a path, url or function")
    return source


RowSource = Annotated[Source, AfterValidator(_without_model)]
