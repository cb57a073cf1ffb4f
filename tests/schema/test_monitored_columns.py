"""Columns that are no ordinary features, as a monitor meets them: in files, day after day."""

import json
from datetime import timedelta

import numpy as np
import polars as pl
import pytest

from tests.sources.tables import monitor
from tests.tables import START, customers, days, quick
from tidegauge import pipeline
from tidegauge.errors import InputError
from tidegauge.reading import pull
from tidegauge.schema import Schema
from tidegauge.validation import Suite, validate

DAY = (pl.col("at") - START).dt.total_days()
ROW = pl.int_range(pl.len())
PLAIN = days(46, 300, 3).sort("at").drop("temperature", "tax", "currency")
RNG = np.random.default_rng(5)
WORDS = np.array(["late", "parcel", "thanks", "again", "broken", "door", "left", "with", "the"])
SHOP = PLAIN.with_columns(
    order_id=ROW + 100_000,
    token=pl.Series([f"{n:016x}" for n in RNG.integers(2**62, size=len(PLAIN))]),
    note=pl.Series([" ".join(row) for row in RNG.choice(WORDS, (len(PLAIN), 8))]),
    weekday=pl.col("at").dt.weekday(),
    visits=pl.Series(RNG.integers(1, 9, len(PLAIN)).cumsum()),
    running_total=pl.col("amount").cum_sum(),
    batch_id=DAY + 700,
    source_file=pl.col("at").dt.strftime("orders_%Y%m%d.csv"),
)


def on(day, name, value):
    """The column, with other values on that day."""
    return pl.when(DAY.eq(day)).then(value).otherwise(name).alias(name)


def read(path, day, schema=None, **settings):
    config = monitor(path, **{"detectors": ["scan"], "windows": {"reference": "42d"}} | settings)
    return config, pull(config, config.bounds(START + timedelta(day + 1)), seed=1, schema=schema)


def checks(path, numbers, **settings):
    """The results of those days. Each check is given the schema that the last one left."""
    schema, results = None, []
    for day in numbers:
        samples = read(path, day, schema, **settings)[1]
        results.append(pipeline.check(samples).result)
        schema = Schema.model_validate_json(samples.schema.model_dump_json())
    return results


@pytest.fixture
def save(tmp_path):
    def save(rows, form="parquet", **options):
        getattr(rows, f"write_{form}")(path := tmp_path / f"rows.{form}", **options)
        return path

    return save


def daily_files(rows, folder, change=lambda day, record: record):
    for (day,), part in rows.group_by(DAY):
        records = (change(day, json.loads(line)) for line in part.write_ndjson().splitlines())
        (folder / f"{day}.jsonl").write_text("\n".join(map(json.dumps, records)))
    return folder


@pytest.mark.parametrize("name", ["air_quality_index", "sensor_id", "ticket_no", "level"])
def test_a_measurement_drifts_under_any_name(name, save):
    values = pl.Series(name, np.random.default_rng(0).normal(200, 40, len(PLAIN)).astype(int))
    rows = PLAIN.with_columns(values).with_columns(on(44, name, pl.col(name) + 180))
    [result] = checks(save(rows), [44])
    assert (result.status, result.findings[0].columns) == ("drift", (name,))


FAULTS = [
    ("order_id", pl.lit(0)),
    ("order_id", pl.col("order_id") // 2),
    ("token", pl.lit("")),
    ("token", pl.col("token").str.head(6)),
    ("token", pl.col("token").str.to_uppercase()),
    ("note", pl.lit("")),
    ("note", pl.col("note").str.head(5)),
    ("weekday", pl.lit(0)),
    ("visits", pl.col("visits") * 1000),
    ("running_total", pl.lit(0.0)),
    ("batch_id", pl.col("batch_id") - 1),
    ("source_file", pl.col("source_file").first()),
]


@pytest.mark.parametrize("stored", [False, True])
@pytest.mark.parametrize(("name", "value"), FAULTS)
def test_a_broken_key_counter_or_calendar_column_is_told_by_name(name, value, stored, save):
    result = checks(save(SHOP.with_columns(on(44, name, value))), [43] * stored + [44])[-1]
    assert result.alerting
    assert result.causes[0].startswith(f"`{name}`")
    assert "price" in result.columns


def test_great_expectations_and_polars_hold_them_to_the_same_rules(save):
    broken = dict(FAULTS[1::3])
    rows = SHOP.with_columns(on(44, name, value) for name, value in broken.items())
    config, samples = read(save(rows), 44)
    validated = validate(samples, Suite(config, samples.current))
    assert validated.broken == broken.keys()
    assert validated.expectations == validate(samples).expectations
    assert validated.error.problems == validate(samples).error.problems


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_such_columns_are_quiet_and_weaken_no_test(form, save):
    dearer = on(45, "price", pl.col("price") * 1.5)
    results = checks(save(SHOP.with_columns(dearer), form), range(42, 46))
    without = checks(save(PLAIN.with_columns(dearer), form), range(42, 46))
    assert [r.problems for r in results] == [[]] * 4
    assert [r.columns for r in results] == [r.columns for r in without]
    assert results[-1].findings[0].columns == ("price",)


def test_codes_that_are_mostly_digits_are_text_on_every_day(save):
    cancelled = (ROW % 100).lt(pl.when(DAY.ge(44)).then(10).otherwise(1))
    code = pl.format("{}{}", pl.when(cancelled).then(pl.lit("C")).otherwise(pl.lit("")), ROW // 3)
    path = save(PLAIN.with_columns(invoice=code), "csv")
    assert [result.problems for result in checks(path, [43, 44])] == [[], []]
    assert read(path, 44)[1].schema.columns["invoice"].type == "text"


@pytest.mark.parametrize("form", ["parquet", "csv"])
def test_another_unit_is_told_with_both_units(form, save):
    unit = pl.when(DAY.eq(44)).then(pl.lit("lb")).otherwise(pl.lit("kg"))
    [result] = checks(save(PLAIN.with_columns(weight=pl.format("{} {}", "age", unit)), form), [44])
    assert result.alerting
    assert "`weight` holds numbers in kg in the reference but numbers in lb" in result.summary


def test_a_trailing_space_is_the_same_drift_from_every_source(save):
    rows = PLAIN.with_columns(on(44, "country", pl.col("country").replace("FR", "FR ")))
    paths = save(rows), save(rows, "csv", quote_style="always"), save(rows, "ndjson")
    results = [checks(path, [44])[0] for path in paths]
    assert results[0].findings[0].columns == ("country",)
    assert len({result.summary for result in results}) == 1


@pytest.mark.parametrize("having", [30, 43])
def test_a_key_that_one_record_has_is_a_null_elsewhere(having, tmp_path):
    once = PLAIN.filter(DAY.eq(having))["price"][0]
    coupon = lambda _, record: record | ({"coupon": "X"} if record["price"] == once else {})  # noqa: E731
    results = checks(daily_files(PLAIN, tmp_path, coupon), [42, 43, 44])
    assert [result.problems for result in results] == [[]] * 3
    assert not any("coupon" in cause for result in results for cause in result.causes)


def test_a_new_column_is_told_once_and_then_watched(tmp_path):
    def change(day, record):
        return record | ({"fee": record["price"] * (100 if day == 45 else 1)} if day > 42 else {})

    results = checks(daily_files(PLAIN, tmp_path, change), range(42, 46), windows={"gap": "0d"})
    told = ["`fee` is a new column of numbers"]
    assert [result.schema_changes for result in results] == [[], told, [], []]
    assert [[p.split()[0] for p in r.problems] for r in results] == [[], [], [], ["`fee`"]]


def test_a_stored_type_holds_when_the_reference_alone_would_give_another(save):
    words = pl.when(DAY.ge(43)).then(pl.lit("adult")).otherwise(pl.col("age").cast(pl.String))
    results = checks(save(PLAIN.with_columns(age=words), "csv"), range(42, 46))
    assert [result.problems[0].split()[0] for result in results[1:]] == ["`age`"] * 3


PAYLOADS = {
    "numbers": lambda row: ",".join(map(str, row)),
    "array": json.dumps,
    "object": lambda row: json.dumps({"inputs": dict(zip("abc", row, strict=True))}),
}


@pytest.mark.parametrize(
    ("spell", "columns"),
    [*((spell, {}) for spell in PAYLOADS), ("numbers", {"embedding": "payload"})],
)
def test_a_payload_written_as_text_is_tested(spell, columns):
    def requests(seed, shift):
        values = np.random.default_rng(seed).normal([0, shift, 0], size=(400, 3)).round(3)
        payloads = [PAYLOADS[spell](row) for row in values.tolist()]
        return pl.DataFrame({"payload": payloads}).with_columns(route=pl.lit("/score"), status=200)

    assert quick(requests(2, 0), requests(1, 0), columns=columns).status == "no_drift"
    result = quick(requests(2, 0), requests(1, 1), columns=columns)
    assert result.findings[0].columns[0].startswith("payload")


def test_a_payload_that_cannot_be_read_is_not_no_drift():
    rows = SHOP[:800].select(payload="token", route=pl.lit("/score"))
    assert quick(rows[:400], rows[400:]).status == "invalid_data"
    with pytest.raises(InputError, match="does not hold lists of numbers"):
        quick(rows[:400], rows[400:], columns={"embedding": "payload"})


def test_lists_of_tags_that_are_all_replaced_are_drift():
    def tagged(seed, tags):
        rng = np.random.default_rng(seed)
        lists = [list(rng.choice(tags, rng.integers(1, 4))) for _ in range(400)]
        return customers(400, seed).with_columns(tags=pl.Series(lists))

    assert quick(tagged(0, WORDS[:4]), tagged(1, WORDS[:4])).status == "no_drift"
    assert quick(tagged(0, WORDS[:4]), tagged(1, WORDS[4:8])).findings[0].columns == ("tags",)


def test_ignoring_a_record_covers_its_fields():
    reference, current = (
        customers(400, k).with_columns(proba=pl.struct(no=pl.col("price") + 50 * k, yes="tax"))
        for k in (0, 1)
    )
    assert quick(reference, current).findings[0].columns == ("proba.no",)
    result = quick(reference, current, ignore=["proba"])
    assert (result.status, set(result.skipped)) == ("no_drift", {"proba.no", "proba.yes"})
