"""Files as people save them give the clean file's rows, or a message that names the cause."""

import json
import unicodedata

import polars as pl
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st

from tests.sources.tables import assert_same_rows, events, frames, windows
from tidegauge import compare
from tidegauge.errors import InputError
from tidegauge.sources import delimited, records

READ = events(days=20, a_day=3)
CLEAN = READ.with_columns(pl.col("at").dt.replace_time_zone(None))
CSV = CLEAN.write_csv()
HEADER, _, BODY = CSV.partition("\n")
EUROPEAN = CLEAN.write_csv(separator=";", decimal_comma=True, datetime_format="%d.%m.%Y %H:%M")


def _amounts(spell, **options):
    spelt = pl.Series("amount", [None if x is None else spell(x) for x in CLEAN["amount"]])
    return CLEAN.with_columns(spelt).write_csv(**options)


SAVED = {
    "semicolons and decimal commas": EUROPEAN,
    "tabs": CLEAN.write_csv(separator="\t"),
    "pipes": CLEAN.write_csv(separator="|"),
    "byte-order mark": "\ufeff" + CSV,
    "Windows-1252": EUROPEAN.replace("\n", "\r\n").encode("cp1252"),
    "UTF-16": CLEAN.write_csv(separator="\t").encode("utf-16"),
    "decomposed accents": unicodedata.normalize("NFD", CSV),
    "bare CR": CSV.replace("\n", "\r"),
    "title rows": "Sales, by hour\n\nExported:,today\n" + CSV,
    "padded title": "Sales,,,,\n,,,,\n" + CSV,
    "title over semicolons": "Sales\n" + EUROPEAN,
    "separator hint": "sep=;\n" + EUROPEAN,
    "rule under the header": f"{HEADER}\n--,--,--,--,--\n{BODY}",
    "empty rows": f"{HEADER}\n\n{BODY},,,,\n  \n\n",
    "empty columns": CSV.replace("\n", ",,\n"),
    "comments": "# By a, b, c, d and e\n# Units: none\n" + CSV,
    "a page of comments": "# Licence, terms\n" * 60 + EUROPEAN,
    "note below": CSV + "\nSource: our own tills\n",
    "total row": CSV + "Total,1.5,99,,\n",
    "all quoted": CLEAN.write_csv(quote_style="always"),
    "backslash escapes": CSV.replace('""', '\\"'),
    "spaces after commas": CLEAN.write_csv(separator="\t").replace("\t", ", "),
    **{
        f"null as {mark}": CLEAN.write_csv(null_value=mark)
        for mark in ("NA", "\\N", "?", "***", "None")
    },
    "thousands commas": _amounts("{:,}".format),
    "thousands points": _amounts(
        lambda x: f"{x:_}".replace(".", ",").replace("_", "."), separator=";"
    ),
    "accounting": _amounts(lambda x: f"${x:,}" if x > 0 else f"(${-x:,})"),
    "units": _amounts("{} kg".format),
    "capital booleans": CSV.replace("true", "TRUE").replace("false", "FALSE"),
    "American dates": CLEAN.write_csv(datetime_format="%-m/%-d/%y %-I:%M %p"),
    "month names": CLEAN.write_csv(datetime_format="%a %d %B %Y %H:%M:%S"),
    "midnight left out": CLEAN.write_csv(datetime_format="%F %T").replace(" 00:00:00", ""),
}


@pytest.fixture
def save(tmp_path):
    def saved(content, name="table.csv"):
        (tmp_path / name).write_bytes(content if isinstance(content, bytes) else content.encode())
        return tmp_path / name

    return saved


@pytest.mark.parametrize("form", SAVED)
def test_reads_as_the_clean_file(form, save):
    assert_same_rows(frames(save(SAVED[form]))[0], READ)


def test_a_file_too_large_to_hold_reads_the_same(save, monkeypatch):
    monkeypatch.setattr(delimited, "HELD_BYTES", 0)
    monkeypatch.setattr(records, "HELD_BYTES", 0)
    table = events()
    for path in (save("Title\n" + table.write_csv()), save(table.write_ndjson(), "table.jsonl")):
        assert_same_rows(windows(path)[1].frame, table[32 * 48 : 33 * 48])


def test_header_case_and_spaces_follow_the_settings(save):
    frame, _ = frames(save(f"{HEADER.upper().replace(',', ' ,')}\n{BODY}"), time_column="at")
    assert set(frame.columns) == {"at", "AMOUNT", "UNITS", "CITY", "PAID"}


def test_odd_headers(save):
    assert frames(save(",a,a\n0,1,2\n1,3,4\n"))[0].row(0, named=True) == {
        "column_0": 0,
        "a": 1,
        "a_2": 2,
    }
    assert frames(save("0.5 1.5\n2.5 3.5\n".replace(" ", ",")))[0].rows() == [
        (0.5, 1.5),
        (2.5, 3.5),
    ]
    assert frames(save("x\n1\n\n3\n\n"))[0]["x"].to_list() == [1, None, 3]


def test_a_semicolon_in_one_column_of_text_is_no_delimiter(save):
    notes = ["late; but fine", "good", "bad", "so-so"]
    assert frames(save("\n".join(["note", *notes])))[0]["note"].to_list() == notes


def test_what_first_appears_on_row_5000(save):
    content = "x,place\n" + "1,here\n" * 20_000 + '1.5,"Zürich, ZH"\n'
    assert frames(save(content.encode("cp1252")))[0]["x", "place"].row(-1) == (1.5, "Zürich, ZH")


def test_inch_marks_in_an_unquoted_file(save):
    for clean in (5, 20_000):
        content = "item\tx\n" + "cable\t1\n" * clean + '5" disk\t2\ncable\t3\n3" disk\t4\n'
        frame, _ = frames(save(content, "table.tsv"))
        assert frame.tail(3).rows() == [('5" disk', 2), ("cable", 3), ('3" disk', 4)]


def test_a_row_with_too_many_cells_is_refused(save):
    with pytest.raises(InputError, match="line 4 has 3 cells and the header 2"):
        frames(save("city,x\na,1\nb,2\nRome, Italy,3\nc,4\nd,5\n"))
    with pytest.raises(InputError, match="line 2 has 3 cells"):
        frames(save("city,x\n" + "Oslo, Norway,3\n" * 5))
    with pytest.raises(InputError, match="cannot read"):
        frames(save("city,x\n" + "a,1\n" * 30_000 + "Rome, Italy,3\n"))


def test_a_quote_that_is_never_closed_is_refused(save):
    with pytest.raises(InputError, match="a quote on line 3 is not closed"):
        frames(save('x,city\n1,a\n2,"b\n3,c\n4,d\n'))


def test_a_stray_word_in_the_reference_is_a_null(save):
    path = save(CSV + "soon,n/a?,1,x,true\n")
    for frame in frames(path):
        assert frame["amount"].to_list() == [*CLEAN["amount"], None]
        assert frame["at"].to_list() == [*READ["at"], None]
    assert frames(path, columns={"categorical": "amount"})[0]["amount"][-1] == "n/a?"


def test_a_stray_word_in_the_current_window_alone_is_invalid_data(save):
    result = compare(save(CSV), save(CSV + "soon,n/a?,1,x,true\n", "today.csv"))
    assert result.status == "invalid_data"
    assert [problem.split()[0] for problem in result.problems] == ["`amount`", "`at`"]


def test_many_different_words_among_numbers_are_not_taken_for_nulls(save):
    path = save(CSV + "".join(f"2024-04-01,<{k},1,x,true\n" for k in range(10)))
    with pytest.raises(InputError, match=r"'amount' holds numbers and many words, such as '<0'"):
        frames(path)
    assert frames(path, columns={"numeric": "amount"})[0]["amount"].tail(10).count() == 0
    assert compare(save(CSV + "2024-04-01,x,1,x,true\n", "a.csv"), path).status == "invalid_data"


@pytest.mark.parametrize(
    "levels", [["1", "2", "3+"], ["02134", "10001"], ["1.2.3", "1.10.0"], ["1" * 20, "2" * 20]]
)
def test_labels_made_of_digits_stay_text(levels, save):
    assert frames(save("\n".join(["label", *levels * 10])))[0]["label"].to_list() == levels * 10


def test_a_rare_level_among_a_few_numbers_is_no_stray_word(save):
    beds = ["1", "2", "3"] * 20 + ["4+"]
    assert frames(save("\n".join(["beds", *beds])))[0]["beds"].to_list() == beds


def test_a_common_word_among_numbers_is_not_taken_for_a_null(save):
    with pytest.raises(InputError, match="'size' holds numbers and many words, such as 'XL'"):
        frames(save("\n".join(["size", *map(str, range(30, 60)), *["XL"] * 10])))


@pytest.mark.parametrize(("delimiter", "inner"), [(",", "|"), ("\t", ",")])
def test_a_list_in_a_cell_does_not_pass_for_the_delimiter(delimiter, inner, save):
    lines = [f"price{delimiter}tags", *(f"{k}{delimiter}{inner.join('abcd')}" for k in range(30))]
    assert frames(save("\n".join(lines)))[0].columns == ["price", "tags"]


def test_one_windows_labels_may_all_be_digits(save):
    _, current = frames(save("code\nA1\n007\nB2\n", "a.csv"), save("code\n007\n12\n", "b.csv"))
    assert current["code"].to_list() == ["007", "12"]


def test_text_compares_equal_with_a_typed_table(save):
    table = pl.DataFrame({"region": ["NA", " EU", "None"], "x": [1, 2, 3]})
    reference, current = frames(table, save(table.write_csv()))
    assert reference["region"].to_list() == current["region"].to_list() == ["NA", " EU", "None"]


def test_an_ambiguous_number_is_settled_by_another_column_or_by_the_user(save):
    assert frames(save("a;b\n1.234;0,5\n2.500;1,5\n"))[0]["a"].to_list() == [1234, 2500]
    assert frames(save("a,b\n1.234,x\n2.500,y\n"))[0]["a"].to_list() == [1.234, 2.5]
    path = save("a;b\n1,234;x\n2,500;y\n")
    with pytest.raises(InputError, match=r"'1,234' in column 'a' .* --decimal"):
        frames(path)
    assert frames(path, parsing={"decimal": ","})[0]["a"].to_list() == [1.234, 2.5]


def test_a_sentinel_is_a_null_once_it_is_named(save):
    typed = pl.DataFrame({"x": [-200.0, 1.5], "y": ["absent", "b"]})
    for frame in frames(
        typed, save("x;y\n-200,0;absent\n1,5;b\n"), {"null_values": [-200, "absent"]}
    ):
        assert frame.rows() == [(None, None), (1.5, "b")]


def test_another_encoding_can_be_named(save):
    path = save("город,x\nМосква,1\n".encode("cp1251"))  # noqa: RUF001
    assert frames(path, parsing={"encoding": "cp1251"})[0].to_dicts() == [
        {"город": "Москва", "x": 1}
    ]


def test_vectors_printed_as_text(save):
    frame, _ = frames(save('v,x\n"[0.5, 1e-3]",1\n[ 2. -1.],2\n,3\n'))
    assert frame["v"].to_list() == [[0.5, 0.001], [2, -1], None]


def test_json_lines_as_python_writes_them(save):
    rows = [{"x": 1, "u": {"a": "b"}}, {"x": float("nan")}, {"x": "2.5"}, {"x": float("inf")}]
    content = "\ufeff" + "\r\n\r\n".join(map(json.dumps, rows * 5))
    frame, _ = frames(save(content, "rows.jsonl"))
    assert frame.to_dict(as_series=False) == {
        "x": [1, None, 2.5, float("inf")] * 5,
        "u.a": ["b", None, None, None] * 5,
    }
    with pytest.raises(InputError, match="line 2 is not JSON"):
        frames(save('{"x": 1}\n{"x": \n', "rows.jsonl"))


def test_a_workbook_with_a_cover_a_title_and_a_total(tmp_path):
    xlsxwriter = pytest.importorskip("xlsxwriter")
    table = CLEAN.with_columns(pl.col("amount") / 1024).select("city", pl.exclude("city"))

    def book(*sheets):
        with xlsxwriter.Workbook(tmp_path / "book.xlsx") as workbook:
            workbook.add_worksheet("Cover").write(0, 0, "Notes")
            for name in sheets:
                sheet = workbook.add_worksheet(name)
                sheet.write(0, 0, "Sales")
                table.write_excel(workbook, sheet, position="A3")
                sheet.write_row(len(table) + 3, 0, ["Total", None, 1.5, 99])
        return tmp_path / "book.xlsx"

    assert_same_rows(frames(book("March"))[0], table.with_columns(READ["at"]))
    with pytest.raises(InputError, match="set --sheet to 'March' or 'April'"):
        frames(book("March", "April"))
    assert len(frames(tmp_path / "book.xlsx", parsing={"sheet": "April"})[0]) == len(table)


_WORDS = st.text("abé ,;|\t\n\"'", min_size=1, max_size=6).map(lambda text: f"w{text}w")


@settings(derandomize=True, max_examples=40, deadline=None, phases=[Phase.generate])
@given(
    rows=st.lists(
        st.tuples(st.integers(-(10**9), 10**9), st.none() | _WORDS, st.floats(-1e9, 1e9)),
        min_size=3,
        max_size=12,
    ),
    separator=st.sampled_from(",;\t|"),
    encoding=st.sampled_from(["utf-8", "utf-8-sig", "utf-16", "cp1252"]),
)
def test_any_written_table_comes_back(rows, separator, encoding, tmp_path_factory):
    table = pl.DataFrame([*rows, (0, "word", 0.5)], ["n", "text", "x"], orient="row")
    path = tmp_path_factory.getbasetemp() / "written.csv"
    path.write_bytes(table.write_csv(separator=separator).encode(encoding))
    assert_same_rows(frames(path)[0], table)
