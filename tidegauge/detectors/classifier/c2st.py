"""Classifier two-sample tests: four variants of one implementation.

The classifier starts from a random or a pretrained encoder (SSL), and is tested on held-out rows
by its accuracy or by a linear-kernel MMD (M).
"""

from dataclasses import dataclass, field
from typing import Literal, cast

import numpy as np
import torch
from numpy.typing import ArrayLike, NDArray
from torch import Tensor

from tidegauge.detectors.autoencoder import Autoencoder, Pretraining
from tidegauge.detectors.classifier.model import Classifier, HeldOutResult
from tidegauge.detectors.classifier.network import FineTuning, Trainer
from tidegauge.detectors.classifier.period_classifier import (
    Compared,
    affordable_block,
    classify_periods,
)
from tidegauge.detectors.classifier.progressive import HeldOutStage, ProgressiveValidation
from tidegauge.detectors.classifier.wide import BLOCK
from tidegauge.detectors.contract import (
    PERMUTATIONS,
    ArrayOrTensor,
    Detector,
    EncodedTable,
    Seed,
    as_rows,
    central_row,
)
from tidegauge.detectors.design import FOLDS, Design, Floats
from tidegauge.detectors.devices import Device, explain_out_of_memory
from tidegauge.detectors.evidence import Evidence, tail_share
from tidegauge.detectors.threads import borrowed_threads
from tidegauge.detectors.training import chunk_rows, require_positive
from tidegauge.errors import InputError


@dataclass(frozen=True, kw_only=True)
class C2ST(Detector):
    """The classifier two-sample test: held-out balanced accuracy, from a random encoder.

    Attributes
    ----------
    stages
        Parts that the rows are split into, from 2 to 10. Each is scored by what was learned from
        those before it, so 2 is the usual split into a training and a test half.
    wide
        Add a closed-form head on single columns and pairs of columns beside the network.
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

    def __post_init__(self) -> None:
        require_positive(self, "bins", "permutations")
        if not 2 <= self.stages <= FOLDS:
            raise InputError(f"stages is {self.stages}; use 2 to {FOLDS}")

    @property
    def folds(self) -> int:
        return FOLDS

    def test(
        self,
        reference: ArrayOrTensor,
        current: ArrayOrTensor,
        *,
        units: ArrayLike | None = None,
        rng: Seed = 0,
        device: Device = "auto",
    ) -> Evidence:
        """As ``Detector.test``. The classifier takes rows as they were given, not centred."""
        x, y = as_rows(reference, "reference"), as_rows(current, "current")
        evidence = super().test(x, y, units=units, rng=rng, device=device)
        scaler = cast(Classifier, evidence.classifier).scaler
        scaler.centre = scaler.centre + central_row(x, y).cpu()
        return evidence

    def evaluate_table(
        self, table: EncodedTable, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        autoencoder = table.autoencoder if self.pretraining else None
        return self.evaluate(table.features(), design, rng=rng, autoencoder=autoencoder)

    @explain_out_of_memory()
    @borrowed_threads()
    def evaluate(
        self,
        pooled: Tensor,
        design: Design,
        *,
        rng: np.random.Generator,
        autoencoder: Autoencoder | None = None,
    ) -> Evidence:
        """Train and test, starting from a copy of ``autoencoder``'s encoder if one is given."""
        if autoencoder is None and self.pretraining:
            autoencoder = self.pretraining.fit(pooled, rng=rng)
        autoencoder = autoencoder or Autoencoder(pooled, width=Pretraining.width, rng=rng)
        by_period = design.folds == 1
        stages = 2 if self._compared == "hidden" else self.stages
        stages = stages if by_period else min(stages, design.folds)
        classes = design.bins if by_period else 2
        trainer = Trainer(
            self.fine_tuning, autoencoder, pooled, classes=classes, stages=stages - 1, rng=rng
        )
        block = affordable_block(design.bins, pooled[0].numel()) if by_period else BLOCK
        # Predicting a row's bin with the wide path would cost one quadratic form per bin.
        uses_wide = self._compared == "outputs" or (self._compared == "accuracy" and not by_period)
        classifier = Classifier(trainer, design, block=block if self.wide and uses_wide else 0)
        classify = classify_periods if by_period else self._classify_windows
        result = classify(classifier, trainer, design, stages=stages, compared=self._compared)
        scores = _sigmoid(result.logits)
        unscored = np.isnan(scores)
        rest = torch.as_tensor(np.flatnonzero(unscored), device=pooled.device)
        parts = [classifier(pooled[index]) for index in rest.split(chunk_rows(pooled))]
        scores[unscored] = torch.cat(parts).cpu().numpy()
        return Evidence.from_statistics(
            result.statistics,
            details={
                "device": str(pooled.device),
                "rows": len(design.rows),
                "held_out_rows": int(np.sum(~unscored)),
                "stages": stages,
                "target": "bin" if by_period else "window",
            },
            classifier=classifier.cpu().eval(),
            scores=scores,
            losses=trainer.losses,
        )

    @property
    def _compared(self) -> Compared:
        return "accuracy"

    def _classify_windows(
        self,
        classifier: Classifier,
        trainer: Trainer,
        design: Design,
        *,
        stages: int,
        compared: Compared,
    ) -> HeldOutResult:
        validation = ProgressiveValidation(classifier, trainer, design)
        held_out = list(validation.run(stages, hidden=compared == "hidden"))
        logits = np.full(len(trainer.pooled), np.nan, dtype=np.float32)
        for stage in held_out:
            logits[stage.rows] = stage.logits
        return HeldOutResult(self._combine(held_out, trainer.rng), logits)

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
        if stage.hidden is not None:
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
    """C2ST from an encoder that was pretrained on both samples without their labels."""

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


def _sigmoid(logits: NDArray[np.float32]) -> NDArray[np.float32]:
    return torch.from_numpy(logits).sigmoid().numpy()


def _normal_scores(statistics: Floats) -> Floats:
    """Normal quantiles of mid-ranks."""
    above, below = tail_share(statistics, statistics), tail_share(-statistics, -statistics)
    return torch.special.ndtri(torch.from_numpy((1 + below - above) / 2)).numpy()
