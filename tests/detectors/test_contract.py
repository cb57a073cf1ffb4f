"""What every detector promises, on the CPU and on CUDA."""

import dataclasses
import math
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import torch

from tidegauge import detectors
from tidegauge.config.detectors import Detectors
from tidegauge.detectors import (
    C2ST,
    C2STM,
    CTT,
    MMD,
    MMDD,
    SSLC2ST,
    SSLC2STM,
    AggregatedCTT,
    Detector,
    FineTuning,
    LowRankCTT,
    MMDFuse,
    Pretraining,
    PublishedSSLC2STM,
    Scan,
    SequentialC2ST,
)
from tidegauge.detectors.contract import EncodedTable
from tidegauge.detectors.design import FOLDS, make_design
from tidegauge.detectors.variables import Variables
from tidegauge.errors import InputError

SHORT = {"permutations": 99, "stages": 3, "fine_tuning": FineTuning(steps=10)}
DETECTORS = [
    CTT(permutations=99),
    LowRankCTT(permutations=99, features=64),
    AggregatedCTT(permutations=199),
    MMD(permutations=99),
    MMDFuse(permutations=99, bins=32),
    MMDD(permutations=99, steps=5, batch_size=32),
    C2ST(**SHORT),
    C2STM(**SHORT),
    SSLC2ST(**SHORT, pretraining=Pretraining(steps=5)),
    SSLC2STM(**SHORT, pretraining=Pretraining(steps=5)),
    PublishedSSLC2STM(permutations=99, pretraining_epochs=2, epochs=10, learning_rate=0.01),
    SequentialC2ST(**SHORT),
    Scan(permutations=99),
]
COMPRESSING = (CTT, LowRankCTT, AggregatedCTT)


@pytest.fixture(params=DETECTORS, ids=lambda detector: type(detector).__name__)
def detector(request):
    return request.param


@pytest.fixture
def rows(detector):
    """Rows in a window: enough that compression happens, where there is any."""
    return 3000 if isinstance(detector, COMPRESSING) else 200


def normal(rows, seed=0, columns=3):
    return np.random.default_rng(seed).normal(size=(rows, columns))


def most_alarms(trials, alpha):
    """A count that a valid test exceeds about once in a thousand suites."""
    return trials * alpha + 3.2 * math.sqrt(trials * alpha * (1 - alpha))


def test_every_exported_detector_is_held_to_the_contract():
    exported = [getattr(detectors, name) for name in detectors.__all__]
    kinds = {kind for kind in exported if Detector in getattr(kind, "__mro__", ())[1:]}
    configurable = Detectors.parse(list(Detectors.model_fields))
    assert kinds == {type(detector) for detector in DETECTORS}
    assert kinds == {type(detector) for _, detector in configurable}


def test_settings_are_frozen_keywords_that_pickle(detector):
    with pytest.raises(dataclasses.FrozenInstanceError):
        detector.permutations = 1
    with pytest.raises(TypeError):
        type(detector)(1)
    assert pickle.loads(pickle.dumps(detector)) == detector


def test_too_few_permutations_are_refused(detector):
    with pytest.raises(InputError, match="permutations"):
        dataclasses.replace(detector, permutations=5).test(normal(50), normal(50))


def test_a_seed_repeats_and_nothing_else_is_touched(detector, device, rows):
    x, y = normal(rows).astype(np.float32), torch.from_numpy(normal(rows, 1))
    copies, global_stream, threads = (
        (x.copy(), y.clone()),
        torch.get_rng_state(),
        torch.get_num_threads(),
    )
    first, again, other = (detector.test(x, y, rng=seed, device=device) for seed in (1, 1, 2))
    np.testing.assert_array_equal(first.statistics, again.statistics)
    if first.is_permuted:
        assert not np.array_equal(first.statistics, other.statistics)
    else:  # Without drift, a product of e-values may never pass its start.
        np.testing.assert_array_equal(first.scores, again.scores)
        assert not np.array_equal(first.scores, other.scores)
    assert np.array_equal(x, copies[0])
    assert torch.equal(y, copies[1])
    assert torch.equal(torch.get_rng_state(), global_stream)
    assert torch.get_num_threads() == threads
    assert first.details["device"].startswith("cpu" if isinstance(detector, Scan) else device)


def test_threads_do_not_change_the_result(detector, device, rows):
    x, y = normal(3 * rows), normal(rows, 1)

    def run(threads):
        torch.set_num_threads(threads)
        return detector.test(x, y, device=device).statistics

    before = torch.get_num_threads()
    try:
        alone = run(1)
        with ThreadPoolExecutor(2) as pool:
            for together in pool.map(run, [2, 3]):
                np.testing.assert_array_equal(together, alone)
    finally:
        torch.set_num_threads(before)


@pytest.mark.parametrize("share", [1, 0.3])
def test_a_shift_is_found_whatever_the_sizes(detector, device, rows, share):
    x, y = normal(2 * rows), normal(int(2 * rows * share) + 1, 1) + 1
    evidence = detector.test(x, y, device=device)
    assert evidence.pvalue <= 0.03
    assert evidence.details["rows"] >= 0.95 * (len(x) + len(y))
    permutations = 0 if isinstance(detector, SequentialC2ST) else detector.permutations
    assert len(evidence.null_distribution) == permutations


def test_the_pvalue_is_never_zero(detector, device, rows):
    evidence = detector.test(normal(rows), normal(rows, 1) + 50, device=device)
    # Each scored stage's e-value is at most the number of permutations, the observed included.
    factors = 1 if evidence.is_permuted else detector.stages - 1
    assert 0.999 / (detector.permutations + 1) ** factors <= evidence.pvalue <= 0.03


def test_constant_data_is_no_drift_unless_the_constants_differ(detector, device, rows):
    x = np.full((rows, 2), 0.1)
    assert detector.test(x, x[: rows // 2], device=device).pvalue > 0.4
    assert detector.test(x, x + 1, device=device).pvalue <= 0.03


@pytest.mark.parametrize("change", ["near 1e9", "tiny", "wild value", "constant column"])
def test_awkward_numbers_do_not_hide_a_shift(detector, device, rows, change):
    x, y = normal(2 * rows, columns=1), normal(2 * rows, 1, columns=1) + 1.5
    if change == "near 1e9":
        x, y = x + 1e9, y + 1e9
    elif change == "tiny":
        x, y = x * 1e-12, y * 1e-12
    elif change == "wild value":
        x[0] = 1e25
    else:
        x, y = (np.hstack([sample, np.full_like(sample, 7)]) for sample in (x, y))
    assert detector.test(x, y, device=device).pvalue <= 0.03


def test_vectors_images_and_two_rows_are_accepted(detector, device):
    rng = np.random.default_rng(0)
    for shape in [(40,), (40, 8, 8), (2, 3)]:
        x, y = rng.integers(256, size=(2, *shape), dtype=np.uint8)
        assert 0 < detector.test(x, y, device=device).pvalue <= 1


@pytest.mark.parametrize(
    ("current", "cause"),
    [
        (np.full((9, 3), np.nan), "NaN"),
        (np.vstack([normal(500), [0, np.inf, 0]]), "infinity"),
        (normal(9) * 1e300, "too large"),
        (normal(9, columns=2), "same columns"),
        (normal(1), "at least 2 rows"),
        (np.full((9, 3), "a"), "pass numbers"),
    ],
)
def test_bad_input_is_refused_with_its_cause(detector, device, current, cause):
    with pytest.raises(InputError, match=cause):
        detector.test(normal(9), current, device=device)


def test_false_alarms_stay_at_alpha(detector, device, rows):
    """Windows at once unequal, heavily tied, sorted and far from zero."""
    rng, trials, alpha = np.random.default_rng(5), 60, 0.2
    pvalues = []
    for _ in range(trials):
        x, y = (1e9 + np.sort(rng.poisson(1, size=(n, 2)), axis=0) for n in (rows, rows // 2))
        x[:, 1], y[:, 1] = rng.permutation(x[:, 1]), rng.permutation(y[:, 1])
        pvalues.append(detector.test(x, y, rng=rng, device=device).pvalue)
    alarms = np.sum(np.array(pvalues) <= alpha)
    assert alarms <= most_alarms(trials, alpha)
    if not isinstance(detector, SequentialC2ST):  # an e-value is conservative by design
        assert alarms >= 3


@pytest.mark.parametrize("units", ["periods", "entities", "entities in both windows"])
def test_units_are_honoured_or_refused(detector, device, rows, units):
    """Each unit has its own mean, which only a test that moves whole units forgives."""
    rng = np.random.default_rng(3)
    count = 24 if units == "periods" else 100
    label = np.sort(rng.integers(count, size=4 * rows))
    if units == "entities in both windows":
        rng.shuffle(label)
    split = (
        3 * rows if units == "entities in both windows" else np.searchsorted(label, 0.75 * count)
    )

    def pvalue(shift):
        pooled = rng.normal(size=(count, 2))[label] + 0.3 * rng.normal(size=(len(label), 2))
        x, y = pooled[:split], pooled[split:] + shift
        return detector.test(x, y, units=label, rng=rng, device=device).pvalue

    if isinstance(detector, SequentialC2ST) or (
        isinstance(detector, MMDD | PublishedSSLC2STM) and units == "periods"
    ):
        with pytest.raises(InputError, match="ctt"):
            pvalue(0)
    else:
        assert sum(pvalue(0) <= 0.05 for _ in range(6)) <= 2
        assert pvalue(6) <= 0.05


def test_a_shared_design_gets_one_statistic_for_each_permutation(detector, device, rows):
    rng = np.random.default_rng(0)
    design = make_design(rows, rows, bins=64, folds=FOLDS, permutations=49, rng=rng)
    pooled = torch.tensor(normal(2 * rows), dtype=torch.float32, device=device)
    pooled[rows:] += 2
    before = pooled.clone()
    autoencoder = detector.pretraining and detector.pretraining.fit(pooled, rng=rng).cpu()
    table = EncodedTable(Variables.by_rank(pooled.cpu().numpy()), lambda **_: pooled, autoencoder)
    evidence = detector.evaluate_table(table, design, rng=rng)
    count = 1 if isinstance(detector, SequentialC2ST) else len(design.permutations)
    assert evidence.statistics.shape == (count,)
    assert np.all(evidence.statistic > evidence.null_distribution)
    assert all(each.shape == evidence.statistics.shape for each in evidence.hypotheses.values())
    assert len(evidence.scores) == (len(pooled) if evidence.classifier else 0)
    assert torch.equal(pooled, before)


def test_detectors_need_only_torch_numpy_and_numba():
    others = "scipy polars pandas pydantic prefect mlflow great_expectations sklearn yaml rich"
    script = (
        f"import sys; sys.modules.update(dict.fromkeys({others.split()}))\n"
        "import numpy as np\n"
        "from tidegauge.detectors import CTT, SSLC2STM, Scan\n"
        "x, y = np.random.default_rng(0).normal(size=(2, 3000, 2))\n"
        "assert CTT().test(x, y + 1, device='cpu').pvalue < 0.01\n"
        "assert Scan().test(x, y + 1).pvalue < 0.01\n"
        "assert SSLC2STM().test(x[:200], y[:200] + 1, device='cpu').pvalue < 0.01\n"
    )
    subprocess.run([sys.executable, "-c", script], check=True)
