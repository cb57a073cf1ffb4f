"""Making text from the data safe to print in a terminal."""


def printable(text: str) -> str:
    """Escape control characters, which a terminal would act on."""
    return "".join(c if c.isprintable() else repr(c)[1:-1] for c in text)
