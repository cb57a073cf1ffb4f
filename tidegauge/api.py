"""Comparing two tables, without Prefect or a server."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from datetime import timedelta
from os import PathLike
from typing import Any

import numpy as np
from pydantic import PrivateAttr

from tidegauge import pipeline
from tidegauge.check_state import CheckState
from tidegauge.config.base import Length, Names, Section
from tidegauge.config.redaction import without_credentials
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing
from tidegauge.detectors.devices import resolve_device
from tidegauge.errors import InputError
from tidegauge.reading import read_tables
from tidegauge.results import Result
from tidegauge.windows import DAY, Periods


class Comparison(Result):
    """A result that can also draw itself, as a page or in a notebook."""

    _state: CheckState = PrivateAttr()

    def to_html(self, *, reproduce: str | None = None) -> str:
        """The report, as one self-contained page, with any command that would ``reproduce`` it."""
        from tidegauge.report import render

        return render(self._state, reproduce=reproduce)

    def _repr_html_(self) -> str:
        from tidegauge.report import render_inline

        return render_inline(self._state)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Result) and self.model_dump() == other.model_dump()


class _Arguments(Section):
    period: Length
    ignore: Names


def compare(
    reference: Any,
    current: Any,
    time: str | None = None,
    unit: str | None = None,
    ignore: Sequence[str] = (),
    alpha: float = 0.05,
    rng: int | np.random.Generator | None = 0,
    *,
    period: str | timedelta = DAY,
    parsing: Mapping[str, Any] | Parsing | None = None,
    progress: Callable[[str], object] | None = None,
    **settings: Any,
) -> Comparison:
    """Test whether ``current`` has drifted from ``reference``, and say how.

    Parameters
    ----------
    reference, current
        Polars or pandas frames, arrays, or paths.
    time, period
        The event time, whose whole periods are then permuted. By default a timestamp column is
        adopted if the tables share no period in it and have enough periods.
    unit
        ``"row"``, or a column such as ``user_id`` whose rows belong together.
    ignore
        Columns to leave out.
    alpha
        The chance of a false alarm, over all detectors and columns together.
    rng
        A seed, or a generator to draw one from. The result records it.
    parsing
        How text files are read, where they are ambiguous: ``{"date_format": "%d/%m/%Y"}``.
    progress
        Called with the name of each step as it starts.
    **settings
        Any of a config's ``columns``, ``performance``, ``segments``, ``detectors``,
        ``permutations``, ``min_effect``, ``device``, ``max_rows`` and ``store_values``.

    Examples
    --------
    >>> reference, current = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> current[:, 1] += 1
    >>> result = compare(reference, current)
    >>> result.status, result.findings[0].columns
    ('drift', ('column_1',))
    """
    arguments = _Arguments.parse({"period": period, "ignore": ignore})
    checked = Settings.parse({**settings, "time_column": time, "unit": unit, "alpha": alpha})
    columns = checked.columns.model_copy(
        update={"ignore": checked.columns.ignore + arguments.ignore}
    )
    checked = checked.model_copy(update={"columns": columns})
    if checked.device not in ("auto", "cpu"):  # A missing GPU is refused before any reading.
        resolve_device(checked.device)
    seed, periods = _seed(rng), Periods(length=arguments.period)
    step = progress or (lambda _: None)
    step("Reading")
    samples = read_tables(
        reference,
        current,
        checked,
        seed=seed,
        periods=periods,
        parsing=Parsing.parse(parsing or {}),
    )
    state = pipeline.check(samples, pipeline.Runner(progress=step))
    comparison = Comparison(**dict(state.result))
    comparison._state = replace(state, files=(_file(reference), _file(current)))
    return comparison


def _file(table: Any) -> str:
    return without_credentials(str(table)) if isinstance(table, str | PathLike) else ""


def _seed(rng: int | np.random.Generator | None) -> int:
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**32))
    if not isinstance(rng, int | np.integer) or rng < 0:
        raise InputError(f"the seed is {rng!r}; give a whole number from 0, or a NumPy Generator")
    return int(rng)
