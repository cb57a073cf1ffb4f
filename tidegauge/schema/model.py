"""What is known about a table's columns. A monitor stores it as JSON."""

from datetime import datetime
from typing import Literal, Self

from pydantic import BaseModel, ConfigDict

from tidegauge.dtypes import DataType

ColumnType = DataType | Literal["list", "image"]
ColumnRole = Literal[
    "feature",
    "period_constant",
    "time",
    "key",
    "row_number",
    "counter",
    "calendar",
    "free_text",
]

TYPE_NAMES: dict[ColumnType, str] = {
    "number": "numbers",
    "text": "text",
    "boolean": "true or false",
    "time": "timestamps",
    "vector": "vectors",
    "list": "lists",
    "image": "images",
    "empty": "nulls",
    "other": "binary or nested values",
}


class _Frozen(BaseModel):
    model_config = ConfigDict(frozen=True)

    def having(self, **changes: object) -> Self:
        return self.model_copy(update=changes)


class CalendarPart(_Frozen):
    """The calendar part of the time that a column repeats, on a clock ``hours`` ahead of UTC.

    The column holds the part's number plus ``shift``. If ``shift`` is None, it holds labels.
    """

    name: str
    hours: int
    shift: float | None


class Column(_Frozen):
    """One column. It holds no cell value.

    Attributes
    ----------
    role
        A ``feature`` is tested for drift, and so is a ``period_constant``, in coarse ranges. The
        other roles always differ between windows, so they are checked by validation rules instead.
    reason
        Why the column is not tested for drift, if it is not.
    unit, size
        The unit or currency that its numbers are written with, and the length of its vectors.
    literal
        Strings such as NA that are real values in this column, and not nulls.
    optional
        Whether a window may lack it, as it may a rare key of JSON records.
    since
        For a new column, the end of the first window with values. It is cleared once the whole
        reference has the column.
    settled
        False while it has shown at most one value. It is then inferred again at the next check.
    """

    name: str
    type: ColumnType
    role: ColumnRole = "feature"
    reason: str | None = None
    part: CalendarPart | None = None
    unit: str | None = None
    size: int | None = None
    literal: tuple[str, ...] = ()
    optional: bool = False
    since: datetime | None = None
    settled: bool = False


class Schema(_Frozen):
    """The types, roles and parsing of a table.

    Attributes
    ----------
    config
        A digest of the settings that it was inferred under. If they change, it is inferred again.
    unit
        What is permuted: ``"row"``, ``"period"`` or an entity column.
    records
        The columns of JSON text, whose fields are columns here.
    formats
        The decimal mark and the order of day and month, for cells that could be read either way.
    null_marks
        What the table writes for a missing value, besides the usual marks.
    """

    format_version: Literal[1] = 1
    config: str = ""
    time_column: str | None = None
    unit: str = "row"
    records: tuple[str, ...] = ()
    formats: tuple[str, ...] = ()
    null_marks: tuple[str, ...] = ()
    columns: dict[str, Column] = {}

    def names(self, *types: ColumnType) -> list[str]:
        return [name for name, column in self.columns.items() if column.type in types]
