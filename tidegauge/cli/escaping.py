"""Users' text in a terminal."""


def printable(text: str) -> str:
    """Text with no control characters, which a terminal would obey."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
