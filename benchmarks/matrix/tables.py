"""Windows of any size, made of the columns of public data sets."""

from collections.abc import Iterator
from dataclasses import dataclass
from datetime import datetime, timedelta
from itertools import count, islice
from pathlib import Path

import numpy as np
import polars as pl
import polars.selectors as cs

START, DAYS = datetime(2025, 1, 1), 28
END = START + timedelta(days=2 * DAYS)

_SETS = ("adult", "flights", "higgs", "bank_marketing", "credit_default", "magic_gamma")
_KINDS = {"floats": cs.float(), "integers": cs.integer(), "categories": cs.string()}


@dataclass(frozen=True)
class Tables:
    """Two runs of 28 days, timed by ``at``. ``c0`` is a number, which shifts in the second."""

    data: Path
    rows: int
    columns: int
    kind: str
    seed: int

    def window(self, side: int) -> pl.DataFrame:
        return pl.concat(self.days(side))

    def days(self, side: int, at_once: int = DAYS) -> Iterator[pl.DataFrame]:
        """A window in parts, for those too large to hold."""
        for first in range(side * DAYS, (side + 1) * DAYS, at_once):
            rng, rows = np.random.default_rng([self.seed, first]), self.rows * at_once // DAYS
            seconds = first * 86_400 + np.sort(rng.integers(at_once * 86_400, size=rows))
            columns = [pl.Series(rng.normal(0.3 * side, size=rows))]
            columns += self._columns(rows, side, rng)
            frame = pl.DataFrame({f"c{k}": column for k, column in enumerate(columns)})
            yield frame.with_columns(at=START + pl.duration(seconds=pl.Series(seconds)))

    def _columns(self, rows: int, side: int, rng: np.random.Generator) -> list[pl.Series]:
        """All but ``c0``. A kind that is not a type is in ``c1``, before mixed columns."""
        wanted = self.columns - 1
        match self.kind.split():
            case ["embedding"]:
                return [pl.Series(rng.standard_normal((rows, wanted), np.float32))]
            case ["flags"]:
                return [pl.Series(rng.random(rows) < 0.2) for _ in range(wanted)]
            case ["timestamps"]:
                moments = (rng.integers(-(10**15), 10**15, size=rows) for _ in range(wanted))
                return [pl.Series(each).cast(pl.Datetime("us")) for each in moments]
            case ["drifted"]:
                return [(c + side * c.std()) for c in self._drawn(cs.float(), rows, wanted, rng)]
            case ["text"]:
                texts = pl.read_parquet(self.data / "ag_news.parquet")["text"]
                first = [texts.gather(rng.integers(len(texts), size=rows))]
            case ["images"]:
                images = np.load(self.data / "mnist.npz")["images"]
                first = [pl.Series(images[rng.integers(len(images), size=rows)])]
            case ["model"]:  # A score, and a label that follows it.
                scores = rng.beta(2, 4, size=rows)
                first = [pl.Series(scores), pl.Series(rng.random(rows) < scores)]
            case [values, "values"]:
                first = [pl.Series(rng.integers(int(values), size=rows)).cast(pl.String) + "x"]
            case _:
                first = []
        kinds = _KINDS.get(self.kind, ~cs.temporal())
        return first + self._drawn(kinds, rows, wanted - len(first), rng)

    def _drawn(
        self, kinds: cs.Selector, rows: int, columns: int, rng: np.random.Generator
    ) -> list[pl.Series]:
        """The sets side by side, each at rows of its own. Floats are blurred, or would repeat."""
        sets = [pl.read_parquet(self.data / f"{name}.parquet").select(kinds) for name in _SETS]

        def endless() -> Iterator[pl.Series]:
            for k in count():
                if (frame := sets[k % len(sets)]).width:
                    for column in frame[rng.integers(len(frame), size=rows)]:
                        blurred = column.dtype.is_float()
                        yield column * pl.Series(rng.normal(1, 1e-3, rows)) if blurred else column

        return list(islice(endless(), columns))
