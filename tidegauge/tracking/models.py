"""The trained networks with their encoding, as models that take raw rows.

MLflow loads them through ``_load_pyfunc``, so logged models name this module.
"""

import copy
import pkgutil
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any, Literal

import numpy as np
import polars as pl
import torch
from numpy.typing import NDArray
from pydantic import BaseModel, ValidationError

from tidegauge.check_state import CheckState
from tidegauge.detectors.evidence import first_with_classifier
from tidegauge.dtypes import match_names
from tidegauge.encoding import Encoding
from tidegauge.errors import InputError

Kind = Literal["autoencoder", "classifier"]

_BATCH = 65_536
# Not tidegauge itself, which an index might resolve to someone else's package.
_REQUIREMENTS = ("mlflow", "numba", "numpy", "polars", "pydantic", "torch")
_TRUSTED = ("torch.nn.modules.", "tidegauge.detectors.")


class _Card(BaseModel):
    format_version: Literal[1] = 1
    kind: Kind
    encoding: Encoding


@dataclass(frozen=True, kw_only=True)
class Scorer:
    """A logged model, as ``mlflow.pyfunc.load_model(...).get_raw_model()`` returns it."""

    kind: Kind
    encoding: Encoding
    network: torch.nn.Module

    def predict(self, rows: Any) -> NDArray[np.float32]:
        """One score a row of a pandas or Polars frame, a list of records or a dict of columns.

        The classifier's is higher the more a row is like the current window and unlike the
        reference. The autoencoder's is its mean squared error, higher for rows unlike both.
        """
        batches = [self._score(batch) for batch in self._frame(rows).iter_slices(_BATCH)]
        return np.concatenate(batches or [np.empty(0, np.float32)])

    def get_raw_model(self) -> "Scorer":
        return self

    def _frame(self, rows: Any) -> pl.DataFrame:
        if isinstance(rows, pl.DataFrame | pl.LazyFrame):
            return rows.lazy().collect()
        if hasattr(rows, "iloc"):  # Other columns may hold objects that Polars cannot take.
            rows = rows.rename(columns=str)
            found = match_names(self.encoding.inputs, list(rows))
            rows = rows[list(found.values()) or list(rows)]
        return pl.DataFrame(rows, infer_schema_length=None)

    @torch.inference_mode()
    def _score(self, frame: pl.DataFrame) -> NDArray[np.float32]:
        features = torch.from_numpy(self.encoding.transform(frame))
        output = self.network(features)
        if self.kind == "autoencoder":
            output = (output - features).square().mean(dim=1)
        return output.reshape(len(frame)).numpy()


def networks(state: CheckState) -> dict[Kind, torch.nn.Module]:
    """Those that the check trained. Of several classifiers, the first detector's."""
    learned = first_with_classifier((state.evidence or {}).values())
    found: dict[Kind, torch.nn.Module | None] = {
        "autoencoder": state.autoencoder,
        "classifier": learned.classifier if learned else None,
    }
    return {kind: network for kind, network in found.items() if network is not None}


def save(kind: Kind, network: torch.nn.Module, encoding: Encoding, folder: Path) -> None:
    folder.mkdir(parents=True)
    card = _Card(kind=kind, encoding=encoding)
    (folder / "model.json").write_text(card.model_dump_json(), encoding="utf-8")
    network = copy.deepcopy(network).cpu().eval()
    vars(network).pop("losses", None)  # A NumPy array, which only a full unpickler could load.
    torch.save(network, folder / "network.pt")


def requirements(folder: Path) -> list[str]:
    """Given outright, since MLflow takes half a minute to infer them."""
    pinned = [f"{name}=={version(name).partition('+')[0]}" for name in _REQUIREMENTS]
    pretrained = any(getattr(column, "model", None) for column in _card(folder).encoding.columns)
    return pinned + ["transformers"] * pretrained


def _card(folder: Path) -> _Card:
    try:
        return _Card.model_validate_json((folder / "model.json").read_bytes())
    except ValidationError:
        raise InputError(
            "this model is in another format; load it with the version of tidegauge named in "
            "its run's tidegauge.version tag"
        ) from None


def _load_pyfunc(folder: str) -> Scorer:
    """Load without running pickled code: the file may name layers and tensors, nothing else."""
    card, file = _card(Path(folder)), Path(folder, "network.pt")
    names = torch.serialization.get_unsafe_globals_in_checkpoint(file)
    named = [pkgutil.resolve_name(name) for name in names if name.startswith(_TRUSTED)]
    layers = [x for x in named if isinstance(x, type) and issubclass(x, torch.nn.Module)]
    with torch.serialization.safe_globals(list(layers)):
        network = torch.load(file, weights_only=True)
    return Scorer(kind=card.kind, encoding=card.encoding, network=network)
