"""What is particular to the classifier tests: their power, their units and their classifier."""

import copy
import dataclasses
import pickle

import numpy as np
import pytest
import torch

from benchmarks.datasets import hdgm
from tests.detectors.conftest import NO_GPU
from tidegauge.detectors import (
    C2ST,
    C2STM,
    SSLC2ST,
    SSLC2STM,
    FineTuning,
    Pretraining,
)
from tidegauge.detectors.design import FOLDS, make_design
from tidegauge.errors import InputError

QUICK = C2STM(stages=4, fine_tuning=FineTuning(steps=9), permutations=199)


@pytest.fixture
def rng():
    return np.random.default_rng(0)


def grouped(kind, rng):
    """Windows without drift whose units each have a mean of their own, and uneven sizes."""
    count, first_current = {"one day": (20, 19), "a week": (20, 13)}.get(kind, (100, 70))
    units = np.repeat(np.arange(count), rng.integers(2, 40 if count == 20 else 10, count))
    split = np.searchsorted(units, first_current)
    if kind == "returning":
        units, split = np.tile(units, 2), len(units)
    rows = rng.normal(size=(len(units), 3)) + 0.7 * rng.normal(size=(count, 3))[units]
    return rows[:split], rows[split:], units


@pytest.mark.parametrize(("level", "total"), [("easy", 60), ("medium", 2000), ("hard", 6000)])
@pytest.mark.parametrize("detector", [SSLC2ST(), SSLC2STM()], ids=["accuracy", "mmd"])
def test_the_papers_mixtures_are_told_apart(detector, level, total, rng, device):
    assert detector.test(*hdgm(total, rng, level=level), device=device).pvalue <= 0.01


@pytest.mark.parametrize(
    "detector",
    [
        SSLC2STM(wide=False),
        SSLC2STM(features="hidden"),
        SSLC2ST(wide=False, stages=2, fine_tuning=FineTuning(freeze_encoder=True)),
    ],
    ids=["outputs", "hidden", "frozen"],
)
@pytest.mark.parametrize("units", [None, np.arange(1200) // 60], ids=["rows", "periods"])
def test_the_network_alone_finds_a_reversed_relationship(detector, units, rng, device):
    rows = rng.normal(size=(1200, 3))
    rows[:, 1] = np.where(np.arange(1200) < 840, rows[:, 0], -rows[:, 0])
    evidence = detector.test(rows[:840], rows[840:], units=units, device=device)
    assert evidence.pvalue <= 0.01
    assert evidence.losses[-10:].mean() < evidence.losses[0] - 0.1


@pytest.mark.slow
@pytest.mark.parametrize("kind", ["one day", "a week", "entities", "returning"])
def test_units_with_their_own_means_raise_no_false_alarms(kind, rng):
    def alarms(by_unit, trials):
        cases = (grouped(kind, rng) for _ in range(trials))
        found = (QUICK.test(x, y, units=u if by_unit else None, rng=rng) for x, y, u in cases)
        return sum(evidence.pvalue <= 0.2 for evidence in found)

    assert 8 <= alarms(True, 100) <= 32
    if kind == "a week":
        assert alarms(False, 20) >= 12


@pytest.mark.parametrize(
    ("kind", "target"),
    [("one day", "bin"), ("a week", "bin"), ("entities", "window"), ("returning", "window")],
)
def test_a_broken_relationship_is_found_with_units(kind, target, rng, device):
    x, y, units = grouped(kind, rng)
    x[:, 1] = x[:, 0] + 0.1 * x[:, 1]
    evidence = SSLC2STM().test(x, y, units=units, device=device)
    assert evidence.pvalue <= 0.05
    assert evidence.details["target"] == target
    assert evidence.scores[len(x) :].mean() > evidence.scores[: len(x)].mean() + 0.1


@pytest.mark.parametrize("detector", [C2ST(), C2STM(), C2STM(features="hidden")])
def test_with_few_periods_no_window_label_is_used(detector, rng):
    """Calling other periods current only reorders the statistics."""
    pooled = torch.from_numpy(rng.normal(size=(200, 4))).float()
    design = make_design(
        160, 40, units=np.arange(200) // 20, bins=256, folds=FOLDS, permutations=99, rng=rng
    )
    other = dataclasses.replace(
        design, current=design.permutations[7], permutations=np.roll(design.permutations, -7, 0)
    )
    first, second = (
        detector.evaluate(pooled, each, rng=np.random.default_rng(1)) for each in (design, other)
    )
    assert np.ptp(first.statistics) > 0
    np.testing.assert_allclose(np.roll(first.statistics, -7), second.statistics, atol=1e-5)


def test_a_stage_is_scored_without_its_own_labels(rng):
    pooled = torch.from_numpy(rng.normal(size=(400, 4))).float()
    design = make_design(200, 200, bins=256, folds=FOLDS, permutations=99, rng=rng)
    other = dataclasses.replace(design, current=design.current ^ (design.fold == 5))
    first, second = (
        C2STM().evaluate(pooled, each, rng=np.random.default_rng(1)) for each in (design, other)
    )
    for fold in range(1, FOLDS):
        rows = design.rows[design.fold[design.row_bins] == fold]
        assert np.array_equal(first.scores[rows], second.scores[rows]) == (fold <= 5)


@pytest.mark.parametrize(("periods", "rows"), [(4, 1), (40, 1), (600, 2)])
@pytest.mark.parametrize("constant", [True, False])
def test_periods_may_be_tiny_numerous_or_constant(periods, rows, constant, rng, device):
    pooled = np.ones((periods * rows, 3)) if constant else rng.normal(size=(periods * rows, 3))
    units = np.arange(len(pooled)) // rows
    evidence = QUICK.test(pooled[: -2 * rows], pooled[-2 * rows :], units=units, device=device)
    assert evidence.details["target"] == "bin"
    assert np.isfinite(evidence.scores).all()
    assert evidence.pvalue == 1 or not constant


@pytest.mark.parametrize("sizes", [(10_000, 100), (100, 10_000), (500, 500)])
def test_half_means_no_preference_whatever_the_sizes(sizes, rng, device):
    x, y = rng.normal(size=(sizes[0], 2)), rng.normal(size=(sizes[1], 2))
    assert abs(SSLC2STM().test(x, y, device=device).scores.mean() - 0.5) < 0.03
    evidence = SSLC2STM().test(x, y + np.array([1, 0]), device=device)
    assert evidence.pvalue <= 0.01
    assert evidence.scores[: len(x)].mean() < 0.47 < 0.53 < evidence.scores[len(x) :].mean()


def test_planted_rows_score_highest(rng):
    x, y = rng.normal(size=(2, 1000, 5))
    y[:50, :2] += 4
    evidence = SSLC2STM().test(x, y)
    final = evidence.classifier(torch.from_numpy(y).float()).detach().numpy()
    for scores in final, evidence.scores[len(x) :]:
        assert np.mean(np.argsort(scores)[-20:] < 50) >= 0.9


@pytest.mark.parametrize("offset", [0, 100, 1e9])
def test_the_classifier_takes_rows_as_they_were_given(offset, rng, device):
    x, y = offset + rng.normal(size=(2, 300, 2))
    classifier = QUICK.test(x, y + 2, device=device).classifier
    scores = classifier(offset + torch.tensor([[0.0, 0.0], [2.0, 2.0]], dtype=torch.float64))
    assert scores[0] < 0.2 < 0.8 < scores[1]


def test_a_pair_is_found_among_hundreds_of_columns(rng, device):
    x, y = rng.normal(size=(2, 1000, 301))
    y[:, 299] = 0.6 * y[:, 300] + 0.8 * y[:, 299]
    assert QUICK.test(x, y, device=device).pvalue <= 0.01


@pytest.mark.parametrize("units", [None, np.arange(600) // 50], ids=["rows", "periods"])
def test_the_classifier_pickles_exports_and_points_at_the_cause(units, rng, device):
    x, y = rng.normal(size=(2, 300, 4))
    y[:, 2] += 1.5
    classifier = pickle.loads(pickle.dumps(QUICK.test(x, y, units=units, device=device).classifier))
    rows = torch.randn(50, 4, generator=torch.Generator().manual_seed(0), requires_grad=True)
    scores = classifier(rows)
    assert torch.autograd.grad(scores.sum(), rows)[0].mean(0).argmax() == 2
    torch.testing.assert_close(classifier(rows[:1]), scores[:1])
    shapes = ({0: torch.export.Dim("rows")},)
    exported = torch.export.export(classifier, (torch.zeros(4, 4),), dynamic_shapes=shapes)
    torch.testing.assert_close(exported.module()(rows.detach()), scores.detach())


@pytest.mark.parametrize("frozen", [True, False])
def test_a_given_autoencoder_is_copied_and_fine_tuned_unless_frozen(frozen, rng, device):
    pooled = torch.from_numpy(rng.normal(size=(200, 4))).float().to(device)
    autoencoder = Pretraining(width=7, steps=5).fit(pooled, rng=rng).cpu()
    before = copy.deepcopy(autoencoder.state_dict())
    design = make_design(100, 100, bins=256, folds=FOLDS, permutations=99, rng=rng)
    detector = SSLC2STM(fine_tuning=FineTuning(steps=18, freeze_encoder=frozen))
    evidence = detector.evaluate(pooled, design, rng=rng, autoencoder=autoencoder)
    torch.testing.assert_close(autoencoder.state_dict(), before, rtol=0, atol=0)
    assert all(parameter.requires_grad for parameter in autoencoder.parameters())
    tuned = evidence.classifier.network.encoder
    assert torch.equal(tuned[1].weight, autoencoder.encoder[1].weight) == frozen


def test_a_faint_patch_in_images_is_found_by_the_convolutions(rng, device):
    x, y = rng.normal(size=(2, 200, 12, 12))
    y[:, 3:8, 3:8] += 0.5
    evidence = SSLC2STM(wide=False).test(x, y, device=device)
    assert evidence.pvalue <= 0.01
    assert any(isinstance(layer, torch.nn.Conv2d) for layer in evidence.classifier.modules())


@pytest.mark.parametrize(
    ("kind", "setting", "value"),
    [
        (SSLC2STM, "stages", 1),
        (SSLC2STM, "stages", 11),
        (SSLC2STM, "features", "logits"),
        (Pretraining, "steps", 0),
        (Pretraining, "learning_rate", float("nan")),
        (Pretraining, "learning_rate", 50),
        (FineTuning, "batch_size", -1),
        (FineTuning, "learning_rate", 50),
        (FineTuning, "weight_decay", -1),
    ],
)
def test_a_bad_setting_is_named(kind, setting, value):
    with pytest.raises(InputError, match=f"{setting} is .*use"):
        kind(**{setting: value})


@NO_GPU
@pytest.mark.parametrize("units", [None, np.arange(2000) // 100], ids=["rows", "periods"])
def test_cuda_agrees_with_the_cpu(units, rng):
    x, y = rng.normal(size=(2, 1000, 8))
    cpu, cuda = (SSLC2STM().test(x, y + 0.1, units=units, device=d) for d in ("cpu", "cuda"))
    np.testing.assert_allclose(cuda.scores, cpu.scores, atol=0.005)
    np.testing.assert_allclose(cuda.statistics, cpu.statistics, atol=0.1)
