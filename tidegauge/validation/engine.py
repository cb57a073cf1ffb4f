"""Running rules in Great Expectations, which takes seconds to import and is not reentrant."""

import threading
from collections.abc import Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

Rule = dict[str, Any]

# Threads share one current context, and would get each other's verdicts.
_ONE_AT_A_TIME = threading.Lock()


@dataclass(frozen=True)
class Outcome:
    """What came of one expectation, without the cell values that the library reports."""

    passed: bool
    evaluated: bool
    unexpected_rows: int | None


def build(rule: Rule) -> Any:
    """An expectation from its saved form, a ``type`` with ``kwargs``."""
    from great_expectations.expectations.expectation_configuration import ExpectationConfiguration

    return ExpectationConfiguration(rule["type"], rule.get("kwargs", {})).to_domain_obj()


def evaluate(rules: Sequence[Rule], frame: "pd.DataFrame") -> list[Outcome]:
    """The outcome of each rule, in their order."""
    if not rules:
        return []
    import great_expectations as gx
    from great_expectations.data_context.types.base import (
        DataContextConfig,
        InMemoryStoreBackendDefaults,
        ProgressBarsConfig,
    )

    expectations = [build(rule) for rule in rules]
    for position, expectation in enumerate(expectations):
        expectation.meta = {"position": position}
    quiet = DataContextConfig(
        store_backend_defaults=InMemoryStoreBackendDefaults(),
        progress_bars=ProgressBarsConfig(globally=False),
    )
    with _ONE_AT_A_TIME:
        context = gx.get_context(quiet, mode="ephemeral")
        asset = context.data_sources.add_pandas("windows").add_dataframe_asset("current")
        batch = asset.add_batch_definition_whole_dataframe("all").get_batch({"dataframe": frame})
        suite = gx.ExpectationSuite("tidegauge", expectations=expectations)
        results: list[Any] = batch.validate(suite, result_format="BASIC").results
    results.sort(key=lambda each: each.expectation_config.meta["position"])
    return [
        Outcome(
            passed=bool(each.success),
            evaluated=bool(each.success or each.result),
            unexpected_rows=each.result.get("unexpected_count"),
        )
        for each in results
    ]
