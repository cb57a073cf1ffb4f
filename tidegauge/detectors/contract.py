"""What every detector offers, and the checks on its input."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Protocol

import numpy as np
from numpy.typing import ArrayLike

from tidegauge.detectors.checks import check_settings
from tidegauge.detectors.design import Design, make_design
from tidegauge.detectors.devices import Device, choose_device, explain_out_of_memory
from tidegauge.detectors.evidence import Evidence
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.pretraining.cells import Cells
from tidegauge.detectors.pretraining.settings import Pretraining
from tidegauge.detectors.threads import borrowed_threads, in_threads
from tidegauge.detectors.variables import Variables
from tidegauge.errors import InputError

if TYPE_CHECKING:
    from torch import Tensor

    from tidegauge.detectors.pretraining.autoencoder import Autoencoder

PERMUTATIONS = 999
_MIN_ROWS = 2
_CENTRAL_ROWS = 32
_CHUNK_VALUES = 2**17


@dataclass(frozen=True, eq=False)
class EncodedTable:
    """A check's pooled rows in each form that a detector may read.

    ``features`` builds them as numbers on the check's device, only for a detector that asks.
    With ``in_chunks=True`` it may give ``CodedFeatures`` in place of a very large tensor.
    ``autoencoder`` was fitted to those and the ``cells`` with the detector's own ``pretraining``.
    """

    variables: Variables
    features: Callable[..., Tensor]
    autoencoder: Autoencoder | None
    cells: Cells | None = None


class Detector(Protocol):
    """A two-sample test: a frozen, keyword-only dataclass of settings.

    A detector names this protocol as its base to get ``test``, and writes ``evaluate``.
    """

    def __post_init__(self) -> None:
        check_settings(self)

    @property
    def bins(self) -> int:
        """About how many bins ``test`` splits both samples into."""

    @property
    def permutations(self) -> int:
        """How many permutations ``test`` draws besides the observed one."""

    @property
    def folds(self) -> int:
        """How many folds ``test`` asks for: one, unless the detector learns from the labels."""
        return 1

    @property
    def pretraining(self) -> Pretraining | None:
        """How to fit the autoencoder that the detector starts from, if it has one."""
        return None

    def evaluate(self, pooled: Tensor, design: Design, *, rng: np.random.Generator) -> Evidence:
        """Test finite, centred float32 rows on their own device, under a design made for them."""

    def evaluate_table(
        self, table: EncodedTable, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        """Test the rows of a check. Most detectors need only their features."""
        return self.evaluate(table.features(), design, rng=rng)

    def evaluate_array(
        self, pooled: Tensor, centre: Tensor, design: Design, *, rng: np.random.Generator
    ) -> Evidence:
        """Test the rows of ``test``, from which ``centre`` was taken. Most detectors ignore it."""
        return self.evaluate(pooled, design, rng=rng)

    def test(
        self,
        reference: ArrayLike | Tensor,
        current: ArrayLike | Tensor,
        *,
        units: ArrayLike | None = None,
        rng: int | np.random.Generator | None = 0,
        device: Device = "auto",
    ) -> Evidence:
        """Test whether two samples come from one distribution.

        Parameters
        ----------
        reference, current
            Numeric arrays or tensors, one row an observation, used as given.
        units
            The period or entity of each row, the reference's rows first. Whole units are
            permuted. By default a row is its own unit.
        rng
            A seed or a NumPy generator.
        device
            ``"cpu"``, ``"cuda"``, or ``"auto"`` for CUDA when it is present and works.
        """
        generator = np.random.default_rng(rng)
        x, y = _as_rows(reference, "reference"), _as_rows(current, "current")
        design = make_design(
            len(x),
            len(y),
            units=None if units is None else np.asarray(units),
            bins=self.bins,
            folds=self.folds,
            permutations=self.permutations,
            rng=generator,
        )
        choice = choose_device(device)
        with explain_out_of_memory():
            pooled, centre = _pool(x, y, choice.device)
            evidence = self.evaluate_array(pooled, centre.cpu(), design, rng=generator)
        return replace(evidence, details={**evidence.details, **choice.details})


def _as_rows(sample: ArrayLike | Tensor, name: str) -> Tensor:
    """A sample as a tensor of at least two rows and a column, sharing its memory if possible."""
    if not isinstance(sample, torch.Tensor):
        array = np.asarray(sample)
        if array.dtype.kind not in "biuf":
            raise InputError(
                f"{name} holds {array.dtype} values; pass numbers, or use tidegauge.compare"
            )
        sample = torch.from_numpy(np.require(array, requirements=["C", "W"]))
    if sample.ndim == 0 or len(sample) < _MIN_ROWS or sample[0].numel() == 0:
        raise InputError(
            f"{name} has shape {tuple(sample.shape)}; at least {_MIN_ROWS} rows and a column "
            "are needed"
        )
    return sample.detach()[:, None] if sample.ndim == 1 else sample.detach()


@borrowed_threads()
def _pool(x: Tensor, y: Tensor, device: torch.device) -> tuple[Tensor, Tensor]:
    """Both samples in float32, and the centre taken off so that values near 1e9 stay distinct."""
    if x.shape[1:] != y.shape[1:]:
        raise InputError(
            f"reference rows have shape {tuple(x.shape[1:])} and current rows "
            f"{tuple(y.shape[1:])}; give both the same columns"
        )
    y, shape = y.to(x.device), (len(x) + len(y), *x.shape[1:])
    # The median of a few rows, since one wild value would drag a mean away from all the others.
    step = max(shape[0] // _CENTRAL_ROWS, 1)
    centre = torch.cat([x[::step].double(), y[::step].double()]).median(0).values
    # NumPy asks for huge pages, which are several times quicker to fill.
    pooled = (
        torch.from_numpy(np.empty(shape, np.float32))
        if x.is_cpu
        else centre.new_empty(shape, dtype=torch.float32)
    )
    size = max((_CHUNK_VALUES if x.is_cpu else 256 * _CHUNK_VALUES) // x[0].numel(), 1)
    targets = *pooled[: len(x)].split(size), *pooled[len(x) :].split(size)

    def fill(job: tuple[Tensor, Tensor]) -> Tensor:
        rows, target = job
        return target.copy_(rows.double() - centre).sum()

    jobs = list(zip(x.split(size) + y.split(size), targets, strict=True))
    if not torch.stack(in_threads(fill, jobs, on_cpu=x.is_cpu)).isfinite().all():
        raise InputError(
            "the samples hold NaN, infinity or values too large for float32; fill or rescale "
            "them, or use tidegauge.compare"
        )
    return pooled.to(device), centre
