"""A source's table or query as something to select from, in the dialect of its database."""

import re
from dataclasses import dataclass
from datetime import datetime
from typing import Any

import sqlalchemy as sql
from sqlalchemy.ext.compiler import compiles
from sqlparse import lexer, tokens

from tidegauge.config.source import Source
from tidegauge.windows import Window

_ALL_TIME = datetime(1900, 1, 1), datetime(2200, 1, 1)
_NAME_PART = r'"([^"]+)"|`([^`]+)`|\[([^\]]+)\]|([^.]+)'
_ALIAS = "source_rows"


@dataclass(frozen=True)
class Origin:
    """``rows`` is a table or a subquery, and ``head`` a WITH clause that must come before all."""

    rows: Any
    head: Any = None

    def select(self, *columns: Any, where: Any = (), limit: int | None = None) -> Any:
        return self.headed(sql.select(*columns).select_from(self.rows).where(*where).limit(limit))

    def headed(self, select: Any) -> Any:
        return select if self.head is None else _Headed(self.head, select)


def origin_of(source: Source, window: Window | None, dialect: sql.Dialect) -> Origin:
    if not source.query:
        return Origin(_table(source.table or "", dialect))
    head, body = "", _bare(source.query)
    if dialect.name == "mssql":
        head, body = _for_sql_server(body)
    rows = _text(body, window).columns().subquery(_ALIAS)
    return Origin(rows, _text(head, window) if head else None)


def bound(value: Any, name: str | None = None) -> Any:
    """A parameter. BigQuery would take a zoned time for a DATETIME, which no TIMESTAMP equals."""
    is_zoned = isinstance(value, datetime) and value.tzinfo
    return sql.bindparam(name, value, sql.TIMESTAMP(timezone=True) if is_zoned else None)


def _table(name: str, dialect: sql.Dialect) -> Any:
    """A name of any number of parts, each of which is quoted if it was or if it needs to be."""
    preparer = dialect.identifier_preparer
    parts = [
        preparer.quote(plain) if plain else preparer.quote_identifier("".join(quoted))
        for *quoted, plain in re.findall(_NAME_PART, name)
    ]
    return sql.table(sql.quoted_name(".".join(parts), quote=False))


def _text(query: str, window: Window | None) -> Any:
    """SQLAlchemy takes any ``:word`` for a parameter, even in quotes, but not one before ``::``."""
    query = re.sub(r"(?<![:\w\\]):(start|end)(?=::)", r"(:\1)", query)
    query = re.sub(r"(?<![:\w\\]):(?!(?:start|end)\b)(?=\w+(?![:\w]))", r"\\:", query)
    text = sql.text(f"{query}\n")  # The query may end in a comment.
    bounds = zip(("start", "end"), window.widened() if window else _ALL_TIME, strict=True)
    return text.bindparams(*(bound(v, k) for k, v in bounds if k in text.compile().params))


def _outermost(query: str) -> list[tuple[int, str]]:
    """The position and upper-case text of each token outside comments and brackets."""
    found, position, depth = [], 0, 0
    for kind, text in lexer.tokenize(query):
        depth += (text == "(") - (text == ")")
        if not depth and kind not in tokens.Comment and text.strip():
            found.append((position, " ".join(text.upper().split())))
        position += len(text)
    return found


def _bare(query: str) -> str:
    """Without the semicolons around it."""
    words = _outermost(query)
    for side in (-1, 0):
        while words and words[side][1] == ";":
            position = words.pop(side)[0]
            query = f"{query[:position]} {query[position + 1 :]}"
    return query.strip()


def _for_sql_server(query: str) -> tuple[str, str]:
    """SQL Server allows a subquery no WITH clause, and ORDER BY only with TOP or OFFSET."""
    positions, words = zip(*_outermost(query), strict=True)
    if "ORDER BY" in words and not {"TOP", "OFFSET"}.intersection(words):
        query += "\nOFFSET 0 ROWS"
    start = positions[words.index("SELECT")] if words[0] == "WITH" and "SELECT" in words else 0
    return query[:start], query[start:]


class _Headed(sql.Executable, sql.ClauseElement):
    inherit_cache = False

    def __init__(self, *parts: Any) -> None:
        self.parts = parts


@compiles(_Headed)
def _compile(element: _Headed, compiler: Any, **options: Any) -> str:
    return "".join(compiler.process(part, **options) for part in element.parts)
