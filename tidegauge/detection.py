"""Pretraining and running one detector on prepared windows."""

from __future__ import annotations

import zlib
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, cast

import numpy as np

from tidegauge.check_state import Prepared
from tidegauge.detectors import Evidence
from tidegauge.detectors.contract import EncodedTable
from tidegauge.detectors.devices import choose_device, explain_out_of_memory
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.variables import Variables

if TYPE_CHECKING:
    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

MOST_HELD_FEATURES = 2**26


@explain_out_of_memory()
def pretrain(name: str, prepared: Prepared) -> Autoencoder | None:
    """Fit a detector's autoencoder, if it has one. Equal settings give the same autoencoder."""
    pretraining = prepared.settings.detectors[name].pretraining
    if pretraining is None:
        return None
    rng = _stream(prepared, "pretrain")
    return pretraining.fit(_features(prepared, in_chunks=True), rng=rng, cells=prepared.cells).cpu()


@explain_out_of_memory()
def detect(name: str, prepared: Prepared, autoencoder: Autoencoder | None) -> Evidence:
    """Run a detector under the shared design, from the autoencoder that ``pretrain`` gave it."""
    variables = Variables(
        codes=prepared.codes,
        scales=[variable.scale for variable in prepared.encoding.variables],
        columns=[variable.family for variable in prepared.encoding.variables],
        segments=list(prepared.segments.values()),
    )
    details = {"device": "cpu"}  # Unless the detector asks for features, and so says otherwise.
    table = EncodedTable(
        variables, partial(_features, prepared, details), autoencoder, prepared.cells
    )
    detector = prepared.settings.detectors[name]
    evidence = detector.evaluate_table(table, prepared.design, rng=_stream(prepared, name))
    return replace(evidence, details={**details, **evidence.details})


def _features(
    prepared: Prepared, details: dict[str, str] | None = None, *, in_chunks: bool = False
) -> torch.Tensor:
    """The rows on the check's device. If CUDA was not used, ``details`` gets the reason.

    A step that reads them only ``in_chunks`` gets a stand-in if they would fill much memory.
    """
    choice = choose_device(prepared.settings.device)
    if details is not None:
        details.update(choice.details)
    size = prepared.codes.shape[1] * prepared.encoding.feature_table.widths.sum()
    if in_chunks and choice.device.type == "cpu" and size > MOST_HELD_FEATURES:
        return cast("torch.Tensor", prepared.coded_features())
    return torch.from_numpy(prepared.features()).to(choice.device)


def _stream(prepared: Prepared, step: str) -> np.random.Generator:
    """A step's own random numbers, the same wherever and in whatever order it runs."""
    return np.random.default_rng([prepared.seed, zlib.crc32(step.encode())])
