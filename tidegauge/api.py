"""Comparing two tables, without Prefect or a server. The flow runs these same steps as tasks."""

from collections.abc import Callable, Mapping, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from datetime import timedelta
from typing import Any

import numpy as np
from pydantic import PrivateAttr

from tidegauge.check_state import CheckState, Prepared, Sample
from tidegauge.config.base import Length, Names, Section
from tidegauge.config.settings import Settings
from tidegauge.config.source import Parsing
from tidegauge.detection import detect, pretrain
from tidegauge.detectors import Autoencoder, Evidence
from tidegauge.detectors.combining import decide
from tidegauge.detectors.devices import resolve_device
from tidegauge.errors import InputError, InsufficientData, UncheckableData
from tidegauge.explain import explain, headline
from tidegauge.preparation import prepare, summarise
from tidegauge.results import DetectorResult, Result, severity_of
from tidegauge.sources import read_tables
from tidegauge.windows import DAY, Periods, format_duration

__all__ = ["Comparison", "check", "compare", "conclude", "detect", "prepare", "pretrain", "refuse"]

Progress = Callable[[str], object]


class Comparison(Result):
    """A result that can also draw itself, as a page or in a notebook."""

    _state: CheckState = PrivateAttr()

    def to_html(self) -> str:
        """The report, as one self-contained page."""
        from tidegauge.report import render

        return render(self._state)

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
    progress: Progress | None = None,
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
        Any of a config's ``columns``, ``segments``, ``detectors``, ``permutations``,
        ``min_effect``, ``device``, ``max_rows`` and ``store_values``.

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
    state = check(*samples, checked, seed=seed, periods=periods, progress=step)
    comparison = Comparison(**dict(state.result))
    comparison._state = state
    return comparison


def check(
    reference: Sample,
    current: Sample,
    settings: Settings,
    *,
    seed: int,
    periods: Periods | None = None,
    progress: Progress = lambda _: None,
) -> CheckState:
    """Run every step on two windows."""
    progress("Encoding")
    try:
        prepared = prepare(reference, current, settings, seed=seed, periods=periods)
    except UncheckableData as error:
        return CheckState(
            result=refuse(error, reference, current, settings, seed=seed, periods=periods)
        )
    names = settings.detectors.names
    learners = {name: how for name in names if (how := settings.detectors[name].pretraining)}

    def learn() -> tuple[Autoencoder | None, dict[str, Evidence]]:
        distinct = {how: name for name, how in learners.items()}
        fitted = {how: pretrain(name, prepared) for how, name in distinct.items()}
        learned = {name: detect(name, prepared, fitted[how]) for name, how in learners.items()}
        return next(iter(fitted.values()), None), learned

    progress(f"Running {', '.join(names)}")
    if learners:
        prepared.features()  # Once, before two threads ask for them.
    # Training keeps one core busy, so the other detectors run beside it.
    with ThreadPoolExecutor(1) as pool:
        learning = pool.submit(learn)
        others = {name: detect(name, prepared, None) for name in names if name not in learners}
        autoencoder, learned = learning.result()
    evidence = {name: (learned | others)[name] for name in names}
    progress("Explaining")
    return CheckState(
        result=conclude(prepared, evidence),
        prepared=replace(prepared),  # A copy, which lets go of the features.
        autoencoder=autoencoder,
        evidence=evidence,
    )


def conclude(prepared: Prepared, evidence: dict[str, Evidence]) -> Result:
    """Decide from all the evidence, and explain the decision."""
    settings, verdict = prepared.settings, decide(evidence)
    explanation = explain(prepared, evidence, verdict.pvalue, verdict.hypotheses)
    drift, effect = verdict.pvalue <= settings.alpha, explanation.effect
    severity = severity_of(effect.size) if drift else None
    return Result(
        status="drift" if drift else "no_drift",
        summary=headline(severity, verdict.pvalue, effect, explanation.findings),
        pvalue=verdict.pvalue,
        smallest_pvalue=prepared.design.smallest_pvalue,
        effect=effect.size,
        effect_interval=effect.interval,
        severity=severity,
        alerting=drift and effect.size >= settings.min_effect,
        findings=explanation.findings,
        columns=explanation.columns,
        segments=explanation.segments,
        examples=explanation.examples,
        detectors={
            name: DetectorResult(pvalue=e.pvalue, statistic=e.statistic, details=e.details)
            for name, e in evidence.items()
        },
        skipped=prepared.skipped,
        reference=prepared.reference,
        current=prepared.current,
        **_context(settings, prepared.seed, prepared.periods),
    )


def refuse(
    error: UncheckableData,
    reference: Sample,
    current: Sample,
    settings: Settings,
    *,
    seed: int,
    periods: Periods | None = None,
) -> Result:
    """The result for windows that cannot be tested."""
    few = isinstance(error, InsufficientData)
    more = f" (and {len(error.problems) - 1} more)" if len(error.problems) > 1 else ""
    return Result(
        status="insufficient_data" if few else "invalid_data",
        summary=f"{'Too little' if few else 'Invalid'} data: {error.problems[0]}{more}.",
        problems=list(error.problems),
        alerting=True,
        reference=summarise(reference),
        current=summarise(current),
        **_context(settings, seed, periods),
    )


def _context(settings: Settings, seed: int, periods: Periods | None) -> dict[str, Any]:
    unit = settings.unit or ("period" if settings.time_column else "row")
    return {
        "alpha": settings.alpha,
        "unit": unit,
        "time_column": settings.time_column,
        "period": format_duration((periods or Periods()).length) if unit == "period" else None,
        "seed": seed,
    }


def _seed(rng: int | np.random.Generator | None) -> int:
    if rng is None or isinstance(rng, np.random.Generator):
        return int(np.random.default_rng(rng).integers(2**32))
    if not isinstance(rng, int | np.integer) or rng < 0:
        raise InputError(f"the seed is {rng!r}; give a whole number from 0, or a NumPy Generator")
    return int(rng)
