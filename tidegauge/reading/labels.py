"""Labels from a source of their own, joined to a model's rows on the key."""

from dataclasses import dataclass, field
from datetime import UTC, datetime

import polars as pl

from tidegauge.config.settings import Settings
from tidegauge.dtypes import as_text, match_names, plain
from tidegauge.errors import InputError, MissingSource
from tidegauge.schema import Schema, apply_schema
from tidegauge.schema.types import infer_types
from tidegauge.sources.databases import open_database
from tidegauge.sources.files import open_files
from tidegauge.sources.functions import call_function
from tidegauge.sources.names import require
from tidegauge.sources.table import Table
from tidegauge.windows import DAY, Window

_UUID = r"^[[:xdigit:]]{8}(-?[[:xdigit:]]{4}){3}-?[[:xdigit:]]{12}$"
_NONE = pl.DataFrame(schema={"key": pl.String, "label": pl.Null})


@dataclass(frozen=True)
class Labels:
    """One ``label`` for each ``key``, and what a reader should know of how it was chosen."""

    rows: pl.DataFrame
    notes: list[str] = field(default_factory=list)

    def of(self, keys: pl.Series) -> pl.Series:
        """The label of each key, or null. Labels for other keys are passed over."""
        known = self.rows["key"]
        if keys.dtype.is_integer() != known.dtype.is_integer():
            keys, known = (each.cast(pl.Int128, strict=False) for each in (keys, known))
        elif keys.dtype != known.dtype:
            keys, known = (as_text(each) for each in (keys, known))
        # An inner join hashes its smaller side, and a left join would hash every label there is.
        rows, labels = pl.DataFrame({"key": keys}).with_row_index(), self.rows["label"]
        pairs = rows.join(pl.DataFrame({"key": known}).with_row_index("place"), "key")
        places = pairs["place"].clear(len(keys)).scatter(pairs["index"], pairs["place"])
        return labels.gather(places)


def open_labels(settings: Settings, served: Window | None) -> Labels | None:
    """The labels of those rows, if they have a source. One with no file yet has no labels yet."""
    if not (source := settings.performance and settings.performance.labels):
        return None
    # A label is written at some time after its row, and its source may be cut by that time.
    since = served and Window(((served.start, max(served.end, datetime.now(UTC)) + DAY),))
    try:
        if source.url:
            table = open_database(source, settings, since)
        elif source.function:
            table = call_function(source, since)
        else:
            table = open_files(source.path or "", source)
    except MissingSource as error:
        if served is None:
            raise InputError(f"performance.labels: {error}") from None
        return Labels(_NONE, [f"There are no labels at {source.describe()} yet."])
    return read_labels(table, settings, ordered=not source.url)


def read_labels(table: Table, settings: Settings, *, ordered: bool) -> Labels:
    """A key's latest label counts: by the labels' time column, or by their order in files."""
    key, target = settings.columns.key or "", settings.columns.target[0]
    if not table.size:
        return Labels(_NONE)
    twins = match_names([key, target], list(table.schema))
    for name in {key, target} - twins.keys():
        require(name, "performance.labels", table)
    table = table.held()
    keys = read_keys(table, settings)
    assert keys is not None
    rows = pl.DataFrame({"key": keys, "label": typed(table, [target])[target]})
    if keys.n_unique() == len(keys):
        return Labels(rows.drop_nulls())
    others = typed(table, [name for name in table.schema if name not in twins.values()])
    # The time of a label differs between a key's rows, as that of the event does not.
    distinct, dated = keys.n_unique(), (each for each in others if each.dtype == pl.Datetime)
    times = [
        each for each in dated if pl.DataFrame({"key": keys, "time": each}).n_unique() > distinct
    ]
    if is_dated := len(times) == 1:
        rows = rows.sort(pl.lit(times[0]), maintain_order=True)
    label, notes = pl.col("label"), []
    latest = rows.drop_nulls().group_by("key").agg(label.last(), differs=label.n_unique() > 1)
    if not is_dated and (count := latest["differs"].sum()):
        taken = "the last one in the files was taken" if ordered else "those rows were left out"
        notes = [
            f"{count:,} keys have labels that differ, and {taken}. Give the labels one time column "
            "to say which is the latest."
        ]
        latest = latest if ordered else latest.remove("differs")
    return Labels(latest.drop("differs"), notes)


def typed(table: Table, names: list[str]) -> pl.DataFrame:
    """Those of the columns that the table has, in the types that their values suggest."""
    twins = match_names(names, list(table.schema))
    part = table.without(set(table.schema).difference(twins.values())).held()
    frame = apply_schema(infer_types(Schema(), [part], Settings()), part.collect(), part).frame
    return pl.DataFrame([frame[twin].alias(name) for name, twin in twins.items() if twin in frame])


def read_keys(table: Table, settings: Settings) -> pl.Series | None:
    """A table's keys, as integers or as text. Reading text as numbers might round it."""
    if not (twins := match_names([settings.columns.key or ""], list(table.schema))):
        return None
    values = table.collect(table.rows.select(key=table.column(*twins.values()))).to_series()
    if values.dtype.is_integer():
        return values if values.dtype in (pl.UInt64, pl.Int128) else values.cast(pl.Int64)
    if values.dtype == pl.Binary:
        return values.bin.encode("hex")
    text = as_text(values if values.dtype.is_decimal() else plain(values)).str.strip_chars()
    if text.drop_nulls().head(100).str.contains(_UUID).all():
        return text.str.to_lowercase().str.replace_all("-", "", literal=True)
    return text.str.replace(r"^(\d+)\.0+$", "${1}") if text.str.ends_with(".0").any() else text
