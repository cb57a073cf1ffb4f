"""The Python names in version 1's docs, logged models and deployments are still the real ones."""

import inspect
from pkgutil import resolve_name

import numpy as np
import pytest

from tidegauge.detectors import SSLC2STM

_CLASSIFIER = "fine_tuning bins permutations"
_KERNEL = "bins permutations"
# Each name, and the parameters that the docs give it.
NAMES = {
    "compare": "reference current time unit ignore alpha rng period parsing",
    "Result": "",
    "TidegaugeError": "",
    "backtest:backtest": "monitor first last",
    "config.home:home": "",
    "config.load:load_monitor": "path",
    "flows.check:check_window": "config as_of backfill",
    "tracking.models:_load_pyfunc": "",
    "detectors:Detector": "",
    "detectors:Detector.test": "self reference current units rng device",
    "detectors:Detector.evaluate": "",
    "detectors.design:Design.contrasts": "",
    "detectors:Evidence": "pvalue details",
    "detectors:Autoencoder": "",
    "detectors:Pretraining": "width steps batch_size learning_rate",
    "detectors:FineTuning": "freeze_encoder steps batch_size learning_rate weight_decay",
    "detectors:SSLC2STM": f"{_CLASSIFIER} stages wide features pretraining",
    "detectors:SSLC2ST": f"{_CLASSIFIER} stages wide pretraining",
    "detectors:C2STM": f"{_CLASSIFIER} stages wide features",
    "detectors:C2ST": f"{_CLASSIFIER} stages wide",
    "detectors:SequentialC2ST": "fine_tuning stages wide",
    "detectors:CTT": f"{_KERNEL} bandwidth oversampling least_kept",
    "detectors:AggregatedCTT": f"{_KERNEL} bandwidth bandwidths oversampling least_kept",
    "detectors:LowRankCTT": f"{_KERNEL} bandwidth oversampling features halvings",
    "detectors:MMD": f"{_KERNEL} bandwidth",
    "detectors:MMDFuse": _KERNEL,
    "detectors:MMDD": f"{_KERNEL} steps batch_size learning_rate width",
}


@pytest.mark.parametrize(("name", "parameters"), NAMES.items(), ids=NAMES)
def test_a_name_is_no_alias_and_takes_its_parameters(name, parameters):
    found = resolve_name(f"tidegauge.{name}" if ":" in name else f"tidegauge:{name}")
    found = getattr(found, "fn", found)  # A flow's function.
    package, _, qualified = name.rpartition(":")
    assert found.__qualname__ == qualified
    assert found.__module__.startswith(f"tidegauge.{package}")
    if wanted := parameters.split():
        taken = list(inspect.signature(found).parameters)
        if inspect.isclass(found):
            assert set(wanted) <= set(taken)
        else:
            assert [each for each in taken if each in wanted] == wanted


def test_a_classifier_test_gives_what_the_docs_read_from_it():
    x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
    evidence = SSLC2STM(stages=2, wide=False).test(x, y + 2, rng=0, device="cpu")
    assert (evidence.pvalue, len(evidence.scores)) == (0.001, 400)
    assert evidence.losses[-1] < evidence.losses[0]
    assert callable(evidence.classifier)
