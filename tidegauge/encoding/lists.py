"""Lists of varying length, such as tags or baskets, as parts that ignore the elements' order."""

from typing import Literal, Self

import polars as pl

from tidegauge.detectors.variables import Codes
from tidegauge.encoding.columns import NAMED_LEVELS, Composite
from tidegauge.encoding.rare import common_values

_TAGS_TESTED_ALONE = 16


class Lists(Composite):
    """A column of lists. ``tags`` are its commonest elements, unless those are floats."""

    kind: Literal["lists"] = "lists"
    numeric: bool
    tags: list[str]

    @classmethod
    def fit(cls, name: str, values: pl.Series) -> tuple[Self, Codes]:
        dtype = values.head(1).explode().dtype
        tags = [] if dtype.is_float() else common_values(as_tags(values).explode()).to_list()
        column = cls(name=name, numeric=dtype.is_numeric(), tags=tags[:NAMED_LEVELS])
        return column.fit_parts(column.measure(values))

    def measure(self, values: pl.Series) -> dict[str, pl.Series]:
        lists = values.cast(pl.List(pl.Float64 if self.numeric else pl.String)).list
        if self.numeric:
            lists = lists.eval(pl.element().fill_nan(None)).list
        parts = {"length": lists.len(), "null count": lists.len() - lists.drop_nulls().list.len()}
        if self.numeric:
            parts |= {"median": lists.median(), "maximum": lists.max(), "minimum": lists.min()}
        if self.tags:
            places = range(len(self.tags))
            rank = pl.element().replace_strict(self.tags, places, default=-1)
            ranks = as_tags(values).list.eval(rank).list
            # A new tag is uncommon in the pooled rows, so it shows in one of these two.
            rarest = ranks.max().replace_strict(places, self.tags, default="(none)")
            parts["rarest tag"] = rarest.set(values.is_null(), None)
            parts["tag count outside the commonest"] = ranks.count_matches(-1)
            for k, tag in enumerate(self.tags[:_TAGS_TESTED_ALONE]):
                parts[f"tag '{tag}'"] = ranks.contains(k).cast(pl.String)
        return parts


def as_tags(values: pl.Series) -> pl.Series:
    """Each list's distinct elements, as text."""
    return values.cast(pl.List(pl.String)).list.drop_nulls().list.unique()
