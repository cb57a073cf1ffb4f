"""Features that are looked up from codes, all at once or only for the rows that are asked for."""

from dataclasses import dataclass
from typing import Self

import numpy as np

from tidegauge.detectors.design import Float32Array, Floats, Integers
from tidegauge.detectors.jit import jit
from tidegauge.detectors.lazy import torch
from tidegauge.detectors.threads import in_threads
from tidegauge.detectors.variables import MOST_CODES, Codes

_ROWS_A_JOB = 4096
_BLOCK = 64


@dataclass(frozen=True, eq=False)
class FeatureTable:
    """Each variable's features by code.

    Attributes
    ----------
    widths
        How many features each variable has.
    values
        Each variable's table of codes x features in turn, flattened.
    """

    widths: Integers
    values: Float32Array

    @classmethod
    def of(cls, tables: list[Floats]) -> Self:
        widths = np.array([table.shape[1] for table in tables])
        values = np.zeros(MOST_CODES * widths.sum(), np.float32)
        for table, end in zip(tables, MOST_CODES * np.cumsum(widths), strict=True):
            values[end - MOST_CODES * table.shape[1] :][: table.size] = table.ravel()
        return cls(widths, values)

    def look_up(self, by_row: Codes) -> Float32Array:
        """Rows x features, for codes as rows x variables."""
        features = np.empty((len(by_row), self.widths.sum()), np.float32)

        def fill(first: int) -> None:
            rows = slice(first, first + _ROWS_A_JOB)
            _look_up(by_row[rows], self.widths, self.values, features[rows])

        in_threads(fill, range(0, len(by_row), _ROWS_A_JOB))
        return features


class CodedFeatures:
    """Stands in for a tensor of rows x features on the CPU that is too large to hold.

    It keeps a byte for each variable, where the tensor has four for each feature. It offers only
    what pretraining, CTT and the classifiers ask of the pooled rows, which they read in chunks.
    """

    ndim, is_cpu, is_cuda = 2, True, False

    def __init__(self, codes: Codes, table: FeatureTable) -> None:
        self.by_row, self.table = np.ascontiguousarray(codes.T), table
        self.shape, self.device = (codes.shape[1], int(table.widths.sum())), torch.device("cpu")

    def __len__(self) -> int:
        return len(self.by_row)

    def __getitem__(self, rows: "int | torch.Tensor") -> "torch.Tensor":
        places = np.asarray(rows)
        features = self.table.look_up(self.by_row.take(places.ravel(), axis=0))
        return torch.from_numpy(features.reshape(*places.shape, self.shape[1]))

    def index_select(self, dim: int, rows: "torch.Tensor") -> "torch.Tensor":
        assert dim == 0
        return self[rows]


@jit
def _look_up(by_row: Codes, widths: Integers, values: Float32Array, out: Float32Array) -> None:
    for first in range(0, len(out), _BLOCK):  # A variable's table stays in the cache for a block.
        codes, block, start = by_row[first : first + _BLOCK], out[first : first + _BLOCK], 0
        for v, width in enumerate(widths):
            table = values[MOST_CODES * start :]
            for k in range(width):
                feature = np.uint64(start + k)
                for row in range(len(block)):
                    block[row, feature] = table[np.uint64(codes[row, v] * width + k)]
            start += width
