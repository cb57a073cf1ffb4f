"""Read timestamps that are spelt as text."""

import re

import polars as pl

from tidegauge.errors import InputError

ISO = r"^\d{4}-\d\d-\d\d([T ]\d\d:\d\d|$)"
_WHOLE_ISO = r"\d{4}-\d\d-\d\d(?:([T ])\d\d:\d\d:\d\d(?:\.\d+)?(Z|[+-][\d:]+)?)?"

# A date, then perhaps a clock time and an offset from UTC.
_CLOCK = (
    r"(?<hour>\d{1,2})[:.h](?<minute>\d{2})(?:[:.](?<second>\d{2})(?:[.,](?<fraction>\d+))?)?"
    r"\s*(?<half>[ap]\.?m\.?)?"
)
_OFFSET = r"(?<zone>z|utc|gmt)?\s*(?:(?<sign>[+-])(?<hours>\d{2}):?(?<minutes>\d{2})?)?"
_WEEKDAY = r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*,?\s+)?"
_DATE = r"\d{8}|\w{1,9}\.?[-/. ] ?\w{1,9}[.,]?[-/. ] ?\d{1,4}"
STAMP = rf"^{_WEEKDAY}(?<date>{_DATE})(?:(?:t|,?\s+){_CLOCK}\s*{_OFFSET})?$"

# Shapes of a date whose separators have become spaces, and the formats that they stand for.
_PLAIN = {
    r"^\d{4} \d+ \d+$": "%Y %m %d",
    r"^\d{8}$": "%Y%m%d",
    r"^\d\d? [a-z]+ \d{4}$": "%d %b %Y",
    r"^\d\d? [a-z]+ \d{2}$": "%d %b %y",
    r"^[a-z]+ \d+ \d{4}$": "%b %d %Y",
}
ORDERS = {
    "%d/%m/%Y": {r"^\d\d? \d+ \d{4}$": "%d %m %Y", r"^\d\d? \d+ \d{2}$": "%d %m %y"},
    "%m/%d/%Y": {r"^\d\d? \d+ \d{4}$": "%m %d %Y", r"^\d\d? \d+ \d{2}$": "%m %d %y"},
}


def readings(cells: pl.Series, date_format: str | None, timezone: str) -> dict[str, pl.Series]:
    """The timestamps in ``cells`` under each order of day and month that reads the most of them.

    A cell that cannot be read is null. Two readings may be equal, as they are for ISO dates.

    >>> list(readings(pl.Series(["01-09-2018", "13-09-2018"]), None, "UTC"))
    ['%d/%m/%Y']
    """
    if not date_format and (iso := like_first(pl.first(), cells)) is not None:
        times = cells.to_frame().select(iso).to_series()
        if times.count() == cells.count():
            return dict.fromkeys(ORDERS, times)
    distinct = cells.drop_nulls().unique()
    if date_format and (exact := _exactly(distinct, date_format)) is not None:
        found = dict.fromkeys(ORDERS, exact)
    else:
        parts = distinct.str.to_lowercase().str.extract_groups(STAMP).struct.unnest()
        orders = [order for order in ORDERS if _agrees(order, date_format)]
        found = {order: _assemble(parts, ORDERS[order], timezone) for order in orders}
    fewest = min(times.null_count() for times in found.values())
    return {
        order: cells.replace_strict(distinct, times, default=None, return_dtype=times.dtype)
        for order, times in found.items()
        if times.null_count() == fewest
    }


def like_first(text: pl.Expr, cells: pl.Series) -> pl.Expr | None:
    """Parse ``text`` quickly in the first cell's ISO format. Return None if it is not ISO."""
    if not (form := re.fullmatch(_WHOLE_ISO, str(cells.first(ignore_nulls=True)))):
        return None
    text = pl.when(text.str.find("-", literal=True) == 4).then(text)  # Or 13 would be a year.
    if not form[1]:
        return text.str.to_date("%F", strict=False)
    layout = f"%F{form[1]}%T%.f{'%#z' if form[2] else ''}"
    return text.str.to_datetime(layout, time_unit="us", strict=False, cache=False)


def time_of_day(cells: pl.Series) -> pl.Series:
    """Clock times such as ``18:30`` or ``6.30.00 pm``, as durations since midnight."""
    parts = cells.str.to_lowercase().str.extract_groups(rf"^\s*{_CLOCK}\s*$").struct.unnest()
    return parts.select(pl.when(pl.col("hour").is_not_null()).then(_since_midnight())).to_series()


def localize(naive: pl.Expr, timezone: str) -> pl.Expr:
    """Convert local times to UTC.

    A repeated hour counts as its first occurrence, and a skipped hour keeps the earlier offset.
    """

    def zoned(times: pl.Expr) -> pl.Expr:
        local = times.dt.replace_time_zone(timezone, ambiguous="earliest", non_existent="null")
        return local.dt.convert_time_zone("UTC")

    if timezone == "UTC":
        return naive.dt.replace_time_zone("UTC")
    day = pl.duration(hours=24)
    return zoned(naive).fill_null(zoned(naive - day) + day)


def _exactly(cells: pl.Series, date_format: str) -> pl.Series | None:
    """Parse the cells with exactly this format. Return None if any cell does not fit."""
    codes = set(re.findall(r"%[-_0]?(.)", date_format))
    minutes = bool(codes & set("HIkl")) and "M" not in codes  # Polars reads no hour without them.
    text, layout = (cells + " 00", date_format + " %M") if minutes else (cells, date_format)
    try:
        times = text.str.to_datetime(layout, time_unit="us", strict=False)
    except pl.exceptions.PolarsError:
        raise InputError(
            f"date_format: {date_format!r} is not a whole format; write it like %d/%m/%Y %H:%M"
        ) from None
    if times.has_nulls() or (times.dt.year() < 100).any():
        return None
    return times if codes & set("HIklRTXcrs+") else times.dt.date()


def _agrees(order: str, date_format: str | None) -> bool:
    """Whether this order of day and month is consistent with the configured format."""
    return not date_format or date_format[:2] not in ("%d", "%m") or date_format[:2] == order[:2]


def _assemble(parts: pl.DataFrame, order: dict[str, str], timezone: str) -> pl.Series:
    """Dates if no cell has a clock time, naive times if none has an offset, else UTC times."""
    spelt = parts["date"].drop_nulls().unique()
    words = (
        pl.col("date")
        .str.replace(r"(\d)(st|nd|rd|th)", "$1")
        .str.replace(r"([a-z]{3})[a-z]+", "$1")
        .str.replace_all(r"\W+", " ")
    )
    dates = spelt.to_frame().select(
        pl.coalesce(
            pl.when(words.str.contains(shape)).then(words).str.to_date(layout, strict=False)
            for shape, layout in (_PLAIN | order).items()
        )
    )
    date = pl.col("date").replace_strict(spelt, dates["date"], default=None, return_dtype=pl.Date)
    if parts["hour"].is_null().all():
        return parts.select(date).to_series()
    naive = date.cast(pl.Datetime("us")) + _since_midnight()
    if parts["zone"].is_null().all() and parts["sign"].is_null().all():
        return parts.select(naive).to_series()
    sign = pl.when(pl.col("sign") == "-").then(-1).otherwise(1)
    offset = pl.duration(minutes=sign * (60 * _digits("hours") + _digits("minutes")))
    zoned = pl.col("zone").is_not_null() | pl.col("sign").is_not_null()
    times = pl.when(zoned).then(localize(naive - offset, "UTC"))
    return parts.select(times.otherwise(localize(naive, timezone))).to_series()


def _since_midnight() -> pl.Expr:
    hour, minute, second = _digits("hour"), _digits("minute"), _digits("second")
    afternoon = pl.col("half").str.starts_with("p").cast(pl.Int64)
    micros = (
        pl.col("fraction").str.pad_end(6, "0").str.head(6).cast(pl.Int64, strict=False).fill_null(0)
    )
    return pl.when((hour <= 24) & (minute < 60) & (second <= 60)).then(
        pl.duration(
            hours=(hour % 12 + 12 * afternoon).fill_null(hour),
            minutes=minute,
            seconds=second,
            microseconds=micros,
        )
    )


def _digits(part: str) -> pl.Expr:
    return pl.col(part).cast(pl.Int64, strict=False).fill_null(0)
