"""Pretraining and running one detector on prepared windows."""

import zlib

import numpy as np
import torch

from tidegauge.check_state import Prepared
from tidegauge.detectors import SSLC2ST, Autoencoder, Evidence
from tidegauge.detectors.devices import explain_out_of_memory, resolve_device
from tidegauge.detectors.scan import Scan


@explain_out_of_memory()
def pretrain(prepared: Prepared) -> Autoencoder | None:
    """Fit the autoencoder on both windows, once, if a chosen detector starts from one."""
    for _, detector in prepared.settings.detectors:
        if isinstance(detector, SSLC2ST):
            return detector.pretraining.fit(
                _rows(prepared), rng=_stream(prepared, "pretrain")
            ).cpu()
    return None


@explain_out_of_memory()
def detect(name: str, prepared: Prepared, autoencoder: Autoencoder | None) -> Evidence:
    """Run one of the chosen detectors under the shared design."""
    detector, design = prepared.settings.detectors[name], prepared.design
    if isinstance(detector, Scan):
        variables = prepared.encoding.variables
        return detector.evaluate(
            prepared.codes,
            design,
            scales=[variable.scale for variable in variables],
            columns=[variable.name for variable in variables],
            segments=list(prepared.segments.values()),
        )
    rng = _stream(prepared, name)
    if isinstance(detector, SSLC2ST):
        return detector.evaluate(_rows(prepared), design, rng=rng, autoencoder=autoencoder)
    return detector.evaluate(_rows(prepared), design, rng=rng)


def _rows(prepared: Prepared) -> torch.Tensor:
    return torch.from_numpy(prepared.features()).to(resolve_device(prepared.settings.device))


def _stream(prepared: Prepared, step: str) -> np.random.Generator:
    """A step's own random numbers, the same wherever and in whatever order it runs."""
    return np.random.default_rng([prepared.seed, zlib.crc32(step.encode())])
