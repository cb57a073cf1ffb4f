"""Where rows come from, and how their text is read."""

import re
from pathlib import Path
from typing import Annotated, Literal, Self

from pydantic import Field, PrivateAttr, SecretStr, ValidationInfo, model_validator

from tidegauge.config.base import Names, Section
from tidegauge.config.redaction import Secrets

Format = Literal["parquet", "csv", "jsonl", "json", "arrow", "excel", "numpy", "delta", "images"]


class Parsing(Section):
    """What a file does not say about itself. Each is worked out unless it is truly ambiguous.

    Attributes
    ----------
    date_format
        How dates are spelt, such as %d/%m/%Y.
    time_of_day
        A column of hours or clock times that completes a time column of dates.
    decimal
        The decimal mark.
    null_values
        Marks that stand for a missing value, besides the usual ones.
    encoding
        The encoding of a text file that is not UTF-8, UTF-16 or Windows-1252.
    delimiter
        What separates the cells of a CSV file.
    skip_rows
        How many lines stand above the header.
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
    access_key_id: SecretStr | None = None
    secret_access_key: SecretStr | None = None
    session_token: SecretStr | None = None


class Source(Parsing):
    """Files at ``path``, a ``table`` or ``query`` at a database's ``url``, or a ``function``.

    The validation context may hold ``folder``, against which relative paths resolve, and
    ``variables`` from the environment, whose values are never shown.
    """

    path: str | None = None
    format: Format | None = None
    storage: Storage = Storage()
    url: SecretStr | None = None
    table: str | None = None
    query: str | None = None
    function: Annotated[str, Field(pattern=r"^.+:\w+$")] | None = None

    _folder: Path = PrivateAttr(Path())
    _variables: dict[str, str] = PrivateAttr({})

    @model_validator(mode="after")
    def _check(self, info: ValidationInfo) -> Self:
        if sum(bool(place) for place in (self.path, self.url, self.function)) != 1:
            raise ValueError("give one of path, url (with table or query) and function")
        if bool(self.table) + bool(self.query) != bool(self.url):
            raise ValueError("url goes with either table or query")
        context = info.context or {}
        if folder := context.get("folder"):
            self._folder = Path(folder).absolute()
        self._variables |= context.get("variables", {})
        return self

    @property
    def folder(self) -> Path:
        """Where relative paths start."""
        return self._folder

    def describe(self) -> str:
        """Where the rows come from, with no secret in it.

        >>> Source(url="postgresql://ann:hunter2@db/shop?sslpassword=x", table="orders").describe()
        'orders at postgresql://db/shop'
        """
        if self.url is None:
            return self.redact(self.path or self.function or "")
        scheme, _, rest = self.url.get_secret_value().partition("://")
        place = f"{scheme}://{rest.rpartition('@')[2].partition('?')[0]}" if rest else "a database"
        if re.search(r"\?.*@", rest):  # Either a password or an option holds one of the two.
            place = scheme
        return self.redact(f"{self.table or 'a query'} at {place}")

    def redact(self, text: str) -> str:
        """``text`` with this source's secrets masked."""
        return Secrets(self._variables, self).hide(text)
