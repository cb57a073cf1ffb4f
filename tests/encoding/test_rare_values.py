"""Without ``store_values``, a rare value is in no encoding, result or report."""

import json
import re

import numpy as np
import polars as pl
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import tidegauge
from tests.tables import customers, quick
from tidegauge.config.settings import Settings
from tidegauge.encoding import Encoding, fit_encoding
from tidegauge.encoding.columns import Number
from tidegauge.encoding.rare import COMMON_ROWS, blur

WORD, NUMBER = "marker@example.org", 987654321


def leaks(text):
    """The marked words in a text, and the numbers that share five digits with the marked one."""
    numbers = re.findall(r"(?<![\w.])\d+\.?\d*(?:e[+-]?\d+)?", text.replace(",", ""))
    return re.findall("marker", text) + [n for n in numbers if abs(float(n) / NUMBER - 1) < 1e-5]


def marked(rows, seed, markers):
    """The first rows hold a marker in each kind of column, and the keys are all markers."""
    first, rng = pl.int_range(pl.len()) < markers, np.random.default_rng(seed)
    vectors = rng.normal(size=(rows, 5))
    vectors[:markers, 2] = NUMBER
    return customers(rows, seed).with_columns(
        pl.when(first).then(pl.lit(WORD)).otherwise("country").alias("country"),
        pl.when(first).then(NUMBER + pl.int_range(pl.len())).otherwise("age").alias("age"),
        pl.when(first).then(NUMBER).otherwise("amount").alias("amount"),
        pl.when(first).then(NUMBER).otherwise("discount").alias("discount"),
        sparse=pl.when(first).then(NUMBER + pl.int_range(pl.len())),
        user=pl.format("marker{}-{}", seed, pl.int_range(pl.len())),
        vector=vectors,
    )


@pytest.mark.parametrize("rows", [20, 400])
@pytest.mark.parametrize("markers", [1, COMMON_ROWS - 1])
def test_a_marker_is_in_nothing_that_a_check_writes(rows, markers):
    current = marked(rows, 2, markers).with_columns(pl.col("price") * 9)
    result = tidegauge.compare(marked(2000, 1, 0), current, columns={"key": "user"})
    assert result.status == "drift"
    encoding = result._state.prepared.encoding
    for text in (encoding.model_dump_json(indent=1), result.model_dump_json(), repr(result)):
        assert leaks(text) == []
    assert leaks(result.to_html()) == []
    assert np.isfinite(encoding.transform(current)).all()


def test_keys_are_for_the_caller_alone_until_values_are_stored():
    pair = marked(400, 1, 0), marked(400, 2, 0).with_columns(pl.col("price") * 9)
    plain, stored = (quick(*pair, columns={"key": "user"}, store_values=on) for on in (False, True))
    assert plain.examples[0].key == f"marker2-{plain.examples[0].position}"
    assert plain.model_dump()["examples"][0]["key"] is None
    assert stored.model_dump()["examples"][0]["key"] == plain.examples[0].key
    assert plain.examples[0].key in stored.to_html()


def test_lists_name_no_rare_element():
    tags = [[WORD] * 9, *[["a", "b"], ["a"]] * 50]
    frame = pl.DataFrame({"tags": tags, "sizes": [[NUMBER] * 9, *[[1, 2], [3]] * 50]})
    names = frame.columns
    encoding, _ = fit_encoding(
        frame, Settings(), watched=names, nulls_only=[], lists=names, origin=None
    )
    assert [column.tags for column in encoding.columns] == [["a", "b"], ["1", "2", "3"]]
    assert leaks(encoding.model_dump_json(indent=1)) == []


@pytest.mark.parametrize("rows", [1, 3, 30])
def test_a_vector_in_few_rows_is_not_in_the_encoding(rows):
    values = pl.Series([[float(NUMBER), 1.0], *[[2.0, 1.0]] * (rows - 1), *[None] * 50])
    encoding, _ = fit_encoding(
        values.to_frame("v"), Settings(), watched=["v"], nulls_only=[], origin=None
    )
    assert max(encoding.columns[0].centre) <= 2
    assert leaks(encoding.model_dump_json(indent=1)) == []


def test_many_rare_levels_are_told_as_one():
    reference, current = customers(1000, 1), customers(1000, 2)
    row = pl.int_range(pl.len())
    country = pl.when(row < 100).then(pl.format("marker{}", row)).otherwise("country")
    result = quick(reference, current.with_columns(country=country))
    assert result.findings[0].sentence == "`country`: rare levels from 0% to 10%"
    assert leaks(result.to_html()) == []


def test_a_quoted_median_is_no_row_of_the_table():
    before, after = np.random.default_rng(0).integers(10**8, 10**9, size=(2, 301)) * [[1], [3]]
    result = quick(pl.DataFrame({"salary": before}), pl.DataFrame({"salary": after}))
    quoted = [int(n) for n in re.findall(r"\d+", result.findings[0].sentence.replace(",", ""))]
    assert quoted == pytest.approx([np.median(before), np.median(after)], rel=0.01)
    page = result.to_html().replace(",", "")
    assert [value for value in (*before, *after) if str(value) in page] == []


def test_a_rare_level_is_scored_alike_after_loading():
    frame = marked(400, 1, 1).select("country", "amount")
    encoding, codes = fit_encoding(
        frame, Settings(), watched=frame.columns, nulls_only=[], origin=None
    )
    loaded = Encoding.model_validate_json(encoding.model_dump_json())
    assert loaded.format_version == 2
    np.testing.assert_array_equal(loaded.transform(frame), encoding.features(codes))
    assert codes[0, 0] not in codes[0, 1:]


@settings(derandomize=True, deadline=None)
@given(
    st.lists(st.floats(-1e9, 1e9, width=32).map(lambda x: round(x, 2)), min_size=10, max_size=30),
    st.sampled_from([-np.inf, -3, 0, 1.7, 50, 1e12, np.inf]),
)
def test_a_common_value_keeps_a_code_of_its_own_in_any_width(others, common):
    values = pl.Series([*others, *[common] * 9], dtype=pl.Float64)
    column, codes = Number.fit("x", values)
    assert np.isfinite(column.cuts).all()
    assert set(values.filter(codes == codes[-1]).cast(pl.Float32)) == {np.float32(common)}
    assert column.encode(values[-1:].cast(pl.Float32)) == codes[-1]
    assert blur(np.sort(values), common) == common


def test_a_nested_key_that_few_records_of_a_json_file_have_names_no_column(tmp_path):
    files = []
    for side in range(2):
        records = [{"size": k % 7, "scores": {"base": k % 5 + 3 * side}} for k in range(300)]
        records[9]["scores"][f"zqmarker{side}@example.org"] = 1
        files.append(tmp_path / f"{side}.jsonl")
        files[-1].write_text("\n".join(map(json.dumps, records)))
    result = tidegauge.compare(*files)
    assert result.findings[0].columns == ("scores.base",)
    assert "zqmarker" not in result.model_dump_json() + result.to_html()
