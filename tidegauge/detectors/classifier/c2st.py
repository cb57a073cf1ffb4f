"""Classifier two-sample tests (Lopez-Paz and Oquab 2017): four variants of one implementation.

The classifier starts from a random or a pretrained encoder (SSL), and is tested on held-out rows
by its accuracy or by a linear-kernel MMD (M). Both options are from the SSL-C2ST paper, "Revisit
Non-parametric Two-sample Testing as a Semi-supervised Learning Problem".
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Literal

import numpy as np

from tidegauge.detectors.checks import check_settings
from tidegauge.detectors.classifier.settings import FineTuning
from tidegauge.detectors.contract import PERMUTATIONS, Detector, EncodedTable
from tidegauge.detectors.design import FOLDS, Design, Float32Array, Floats
from tidegauge.detectors.evidence import Evidence, details_of, tail_probability
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.pretraining.cells import Cells, sample_design
from tidegauge.detectors.pretraining.settings import Pretraining
from tidegauge.detectors.threads import borrowed_threads
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.classifier.period_classifier import Compared
    from tidegauge.detectors.classifier.progressive import HeldOutStage
    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

_WHITENING_ROWS = 4096


@dataclass(frozen=True, kw_only=True)
class C2ST(Detector):
    """The classifier two-sample test: held-out balanced accuracy, from a random encoder.

    Attributes
    ----------
    stages
        Parts that the rows are split into, from 2 to 10. Each is scored by what was learned from
        those before it, so 2 is the usual split into a training and a test half.
    wide
        Add a closed-form head on single columns and pairs of columns beside the network, and
        the tests of the rows' moments and of the autoencoder's residuals.
    fine_tuning
        How the network is trained.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 200, 3))
    >>> C2ST().test(x, y + 1).pvalue
    0.001
    """

    stages: int = FOLDS
    wide: bool = True
    fine_tuning: FineTuning = field(default=FineTuning())
    bins: int = 256
    permutations: int = PERMUTATIONS
    folds = FOLDS

    def __post_init__(self) -> None:
        check_settings(self, bins=(4, 10**6))

    def evaluate_table(
        self, table: EncodedTable, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        pooled = table.features(in_chunks=table.autoencoder is not None)
        return self.evaluate(
            pooled, design, rng=rng, autoencoder=table.autoencoder, cells=table.cells
        )

    def evaluate_array(
        self, pooled: Tensor, centre: Tensor, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        from tidegauge.detectors.pretraining.autoencoder import shift_scalers

        evidence = self.evaluate(pooled, design, rng=rng, cells=_cells(pooled, design, centre))
        for model in filter(None, (evidence.classifier, evidence.autoencoder)):
            shift_scalers(model, centre)
        return evidence

    @borrowed_threads()
    def evaluate(
        self,
        pooled: Tensor,
        design: Design,
        *,
        rng: np.random.Generator,
        autoencoder: Autoencoder | None = None,
        cells: Cells | None = None,
    ) -> Evidence:
        """Train and test, starting from a copy of ``autoencoder``'s encoder if one is given."""
        from tidegauge.detectors.classifier.unsplit import add_unsplit_tests
        from tidegauge.detectors.pretraining.autoencoder import Autoencoder

        cells = cells or _cells(pooled, design)
        if autoencoder is None and self.pretraining:
            autoencoder = self.pretraining.fit(pooled, rng=rng, cells=cells)
        autoencoder = autoencoder or Autoencoder(pooled, width=Pretraining.width, rng=rng)
        evidence = self._classify(pooled, design, autoencoder, rng)
        if not self._adds_unsplit_tests:
            return evidence
        return add_unsplit_tests(evidence, pooled, design, autoencoder, cells, rng)

    def _classify(
        self, pooled: Tensor, design: Design, autoencoder: Autoencoder, rng: np.random.Generator
    ) -> Evidence:
        from tidegauge.detectors.classifier.model import Classifier
        from tidegauge.detectors.classifier.network import Trainer
        from tidegauge.detectors.classifier.period_classifier import (
            classify_periods,
            max_block_size,
        )
        from tidegauge.detectors.classifier.progressive import classify_windows
        from tidegauge.detectors.classifier.wide import BLOCK, WidePath
        from tidegauge.detectors.training import chunk_rows, sample_rows

        by_period, hidden = design.folds == 1, self._compared == "hidden"
        stages = 2 if hidden else self.stages
        stages = stages if by_period else min(stages, design.folds)
        # Classes x windows: the network's classes are the bins, or else the windows themselves.
        counts = design.counts[:, None] * np.eye(2)[design.current.astype(int)]
        counts = counts if by_period else np.diag(counts.sum(0))
        trainer = Trainer(
            self.fine_tuning, autoencoder, pooled, classes=len(counts), stages=stages - 1, rng=rng
        )
        wide = None
        # Predicting a row's bin with the wide path would cost one quadratic form per bin.
        if self.wide and self._compared in (["outputs"] if by_period else ["outputs", "accuracy"]):
            block = max_block_size(design.bins, pooled[0].numel()) if by_period else BLOCK
            wide = WidePath(trainer.scaler(sample_rows(pooled, _WHITENING_ROWS, rng)), block)
        classifier = Classifier(trainer.scaler, trainer.network, wide, counts).to(pooled.device)
        logits = np.full(len(pooled), np.nan, dtype=np.float32)
        if by_period:
            statistics, components, logits[design.rows] = classify_periods(
                classifier, trainer, design, stages, self._compared
            )
        else:
            held_out = list(classify_windows(classifier, trainer, design, stages, hidden=hidden))
            statistics, components = self._combine(held_out, rng), {}
            for stage in held_out:
                logits[stage.design.rows] = stage.logits
        scores = _sigmoid(logits)
        unscored = np.isnan(scores)
        rest = torch.as_tensor(np.flatnonzero(unscored), device=pooled.device)
        parts = [classifier(pooled[index]) for index in rest.split(chunk_rows(pooled))]
        scores[unscored] = torch.cat(parts).cpu().numpy()
        details = details_of(design, pooled) | {
            "held_out_rows": int(np.sum(~unscored)),
            "stages": stages,
            "target": "bin" if by_period else "window",
        }
        return Evidence.from_statistics(
            statistics,
            details=details,
            components=components,
            classifier=classifier.cpu().eval(),
            scores=scores,
            losses=torch.cat(trainer.curves).cpu().numpy(),
        )

    @property
    def _compared(self) -> Compared:
        return "accuracy"

    @property
    def _adds_unsplit_tests(self) -> bool:
        return self.wide and self._compared != "hidden"

    def _combine(self, held_out: list[HeldOutStage], rng: np.random.Generator) -> Floats:
        """Add the stages' statistics as normal scores, the better-trained stages counting more.

        Without drift, a stage's rank among its permutations is uniform whatever came before, so
        the sum is a valid permutation statistic although each stage's labels train the next.
        """
        weights = np.sqrt(np.arange(1, len(held_out) + 1))
        scores = [_normal_scores(self._compare(stage)) for stage in held_out]
        return weights @ np.array(scores) / np.linalg.norm(weights)

    def _compare(self, stage: HeldOutStage) -> Floats:
        """Equation 1 or 2 of the SSL-C2ST paper; for outputs, the signed root of the latter."""
        if self._compared == "hidden":
            return np.square(stage.compare(stage.hidden)).sum(1)
        scores = _sigmoid(stage.logits)
        values = (scores > 0.5).astype(np.float32) if self._compared == "accuracy" else scores
        return stage.compare(values)


@dataclass(frozen=True, kw_only=True)
class C2STM(C2ST):
    """C2ST whose statistic is the linear-kernel MMD of held-out rows.

    Attributes
    ----------
    features
        Compare the classifier's ``"outputs"``, or the network's last ``"hidden"`` layer. Hidden
        features of different stages cannot be compared, so they take two halves.
    """

    features: Literal["outputs", "hidden"] = "outputs"

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.features not in ("outputs", "hidden"):
            raise InputError(f"features is {self.features!r}; use 'outputs' or 'hidden'")

    @property
    def _compared(self) -> Compared:
        return self.features


@dataclass(frozen=True, kw_only=True)
class SSLC2ST(C2ST):
    """C2ST from an encoder that was pretrained on both samples without their labels.

    On tables it also tests the autoencoder's residuals, and its ``hypotheses`` name their columns.
    """

    pretraining: Pretraining = field(default=Pretraining())


@dataclass(frozen=True, kw_only=True)
class SSLC2STM(SSLC2ST, C2STM):
    """A pretrained, fine-tuned classifier, tested by the linear-kernel MMD of held-out rows.

    Examples
    --------
    >>> x, y = np.random.default_rng(0).normal(size=(2, 500, 3))
    >>> y[:, 0] = y[:, 1]
    >>> SSLC2STM().test(x, y).pvalue
    0.001
    """


def _cells(pooled: Tensor, design: Design, centre: Tensor | float = 0) -> Cells | None:
    """Images have no columns."""
    if pooled.ndim > 2:
        return None
    return Cells.of_array(pooled, sample_design(design, pooled.shape[1]).rows, centre)


def _sigmoid(logits: Float32Array) -> Float32Array:
    return torch.from_numpy(logits).sigmoid().numpy()


def _normal_scores(statistics: Floats) -> Floats:
    """Normal quantiles of mid-ranks."""
    above, below = (tail_probability(signed, signed) for signed in (statistics, -statistics))
    return torch.special.ndtri(torch.from_numpy((1 + below - above) / 2)).numpy()
