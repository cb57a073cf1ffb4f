"""Find the rows in one JSON document, as services and pandas lay them out."""

import re
from typing import Any

from tidegauge.sources.limits import limit_columns

_WRAPPERS = {"data", "features", "inputs", "records", "results", "rows", "value", "values"}
_BATCHES = {"instances", "predictions"}
_USUAL = _WRAPPERS | _BATCHES
_MANY_RECORDS = 100
_TIME = re.compile(r"\d{4}-\d\d-\d\d.*|\d\d?/\d\d?/\d{4}.*|[12]\d{9}(\d{3}){0,3}(\.\d+)?")
_LABEL = re.compile(r"\d{1,19}|\d{4}-\d\d-\d\d.*")
_ROW_NUMBER = re.compile(r"\d{1,9}")


def rows_of(document: Any, name: str) -> list[Any]:
    """The document's rows, as objects.

    >>> rows_of({"instances": [{"a": 1}], "model": "churn"}, "it")
    [{'a': 1}]
    >>> rows_of({"a": {"0": 1, "1": 2}}, "it")
    [{'a': 1}, {'a': 2}]
    """
    if not isinstance(document, dict):
        return [_numbered(row, name) for row in document]
    if (rows := _split(document)) is not None:
        return rows
    if not _holds_rows(document):
        return [document]
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if not lists:
        return _keyed(document, name)
    usual = {key: lists[key] for key in lists.keys() & _USUAL}
    is_uneven = len(set(map(len, lists.values()))) > 1
    if is_uneven and len(usual) == 1 and _are(next(iter(usual.values())), dict | list):
        lists = usual
    longest = max(map(len, lists.values()))
    lists = {key: value for key, value in lists.items() if 10 * len(value) >= longest}
    if any(len(value) != longest for value in lists.values()):
        lists = {key: lists[key] for key in lists.keys() & _USUAL}
        if len(lists) != 1:
            raise ValueError("it holds lists of several lengths; write one list of rows")
    first, *others = lists.values()
    if others or not _are(first, dict | list):
        return [dict(zip(lists, row, strict=True)) for row in zip(first, *others, strict=True)]
    if "pandas_version" in str(schema := document.get("schema")) and _are(first, dict):
        return [_without_row_number(row, schema) for row in first]
    return rows_of(first, name)


def _are(values: Any, kind: Any) -> bool:
    return all(isinstance(value, kind) for value in values)


def _holds_rows(document: dict[str, Any]) -> bool:
    """Whether an object contains rows, and is not itself a single row."""
    if _are(document.values(), dict | list):
        return bool(document)
    lists = {key: value for key, value in document.items() if isinstance(value, list)}
    if any(len(value) >= _MANY_RECORDS and _are(value, dict) for value in lists.values()):
        return True
    usual = [
        value
        for key, value in lists.items()
        if key in _BATCHES or (key in _WRAPPERS and _are(value, dict | list))
    ]
    # A log may keep each event in a file of its own.
    is_event = _has_time(document) and not any(_has_time(row) for rows in usual for row in rows)
    return bool(usual) and not is_event


def _has_time(row: Any) -> bool:
    cells = row.values() if isinstance(row, dict) else ()
    return any(_TIME.fullmatch(str(cell)) for cell in cells if not isinstance(cell, dict | list))


def _numbered(row: Any, name: str) -> Any:
    if isinstance(row, dict):
        return row
    cells = row if isinstance(row, list) else [row]
    limit_columns(len(cells), name)
    return {f"column_{i}": cell for i, cell in enumerate(cells)}


def _split(document: dict[str, Any]) -> list[Any] | None:
    """Read a document with separate column names and rows, as in pandas' ``split`` orient."""
    columns, data = document.get("columns"), document.get("data", document.get("rows"))
    if not (isinstance(columns, list) and isinstance(data, list) and _are(data, list)):
        return None
    names = [str(each.get("name") if isinstance(each, dict) else each) for each in columns]
    if len(set(names)) < len(names) or any(len(row) != len(names) for row in data):
        raise ValueError("its columns do not name each cell of a row once; correct them")
    rows = [dict(zip(names, row, strict=True)) for row in data]
    index = document.get("index")
    fits = isinstance(index, list) and len(index) == len(rows)
    return _with_times(rows, [str(label) for label in index]) if fits else rows  # type: ignore[union-attr]


def _keyed(document: dict[str, Any], name: str) -> list[Any]:
    """Read an object of objects: a wrapper, rows by their labels, or columns by their names."""
    first, *others = document.values()
    inner = [document[key] for key in document.keys() & _USUAL] or [first]
    is_wrapper = not others or any(each.keys() != first.keys() for each in others)
    if is_wrapper and len(inner) == 1 and (rows := rows_of(inner[0], name)) != inner:
        return rows
    outer, within = (all(map(_LABEL.fullmatch, keys)) for keys in (document, first))
    if outer == within:
        shares_keys = all(each.keys() & first.keys() for each in others)
        outer = len(document) > len(first) and (outer or shares_keys)
    if outer:
        return _with_times(list(document.values()), list(document))
    if any(each.keys() != first.keys() for each in others) or not within:
        raise ValueError("it is one JSON object with no list of rows; write an object a row")
    rows = [{key: column[label] for key, column in document.items()} for label in first]
    return _with_times(rows, list(first))


def _with_times(rows: list[Any], labels: list[str]) -> list[Any]:
    """Labels that are times become the column ``index``, as in a pandas frame."""
    if not all(map(_LABEL.fullmatch, labels)) or all(map(_ROW_NUMBER.fullmatch, labels)):
        return rows
    return [{"index": label} | row for label, row in zip(labels, rows, strict=True)]


def _without_row_number(row: dict[str, Any], schema: Any) -> dict[str, Any]:
    numbered = isinstance(schema, dict) and schema.get("primaryKey") == ["index"]
    return {k: v for k, v in row.items() if not (numbered and k == "index" and type(v) is int)}
