"""Making text from the data safe to post, and short enough for a service."""

import re
import unicodedata

_SHOWN = 5
_LONGEST_LINE = 300
_TO_FULL_WIDTH = 0xFEE0
_MARKUP = re.compile(r"[@<>\[\]*~|\\{}`]|(?<![^\W_])_|_(?![^\W_])|&(?=#?\w+;)|:(?=//)|(?<=www)\.")


def defuse(text: str) -> str:
    """Return one line that no chat or mail program reads as a mention, link or markup.

    Special characters are replaced by their full-width forms, which look nearly the same.

    >>> defuse("`dep_delay` is @here") == "'dep_delay' is \\uff20here"
    True
    """
    printable = "".join(" " if unicodedata.category(c)[0] in "CZ" else c for c in text)
    line = " ".join(printable.replace("`", "'").split())
    line = line if len(line) <= _LONGEST_LINE else line[:_LONGEST_LINE] + "..."
    return _MARKUP.sub(lambda match: chr(ord(match[0]) + _TO_FULL_WIDTH), line)


def bullets(sentences: list[str], others: str = "") -> list[str]:
    """List the first few distinct sentences, defused, and count the rest as ``others``."""
    lines = list(dict.fromkeys(f"- {defuse(each)}" for each in sentences))[:_SHOWN]
    rest = len(set(sentences)) - len(lines)
    return lines + ([f"- and {rest} more {others}".rstrip()] if rest else [])


def clip(text: str, limit: int, *, keep_end: int = 0) -> str:
    """Cut text to ``limit`` UTF-16 units, the strictest way that a service counts characters.

    >>> clip("a long name: drift", 14, keep_end=7)
    'a lo...: drift'
    """
    units = text.encode("utf-16-le")
    if len(units) <= 2 * limit:
        return text
    start, end = units[: 2 * (limit - keep_end - 3)], units[len(units) - 2 * keep_end :]
    return "...".join(part.decode("utf-16-le", "ignore") for part in (start, end))
