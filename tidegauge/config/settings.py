"""How two tables are compared, whether they come from files or from a monitor's windows."""

from typing import Annotated

from pydantic import Field

from tidegauge.config.base import Names, Section


class Columns(Section):
    """What the columns are, where their values do not say."""

    ignore: Names = ()
    categorical: Names = ()
    numeric: Names = ()
    text: Names = ()
    image: Names = ()
    embedding: Names = ()
    prediction: Names = ()
    target: Names = ()
    key: str | None = None


class Settings(Section):
    """Everything that decides a verdict, besides the rows and the seed."""

    time_column: str | None = None
    unit: str | None = None
    columns: Columns = Columns()
    segments: Names = ()
    alpha: Annotated[float, Field(gt=0, lt=1)] = 0.05
    min_effect: Annotated[float, Field(ge=0, le=1)] = 0.0
    device: str = "auto"
    max_rows: Annotated[int, Field(ge=1000)] = 1_000_000
    store_values: bool = False
