"""Printing text and progress in the terminal. Users' text is never read as markup."""

import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from rich.console import Console
from rich.text import Text

from tidegauge.cli.escaping import printable

console = Console(highlight=False)


@contextmanager
def progress() -> Iterator[Callable[[str], None]]:
    """Yield a function that shows the current step beside a spinner, if stderr is a terminal."""
    with Console(stderr=True).status("Starting") as status:
        yield lambda step: status.update(Text(step))


def plain_text(text: str, style: str = "") -> Text:
    """Wrap text so that neither markup nor control characters in it take effect."""
    return Text(printable(text), style=style)


def say(*lines: str, stderr: bool = False) -> None:
    """Print each line as plain text, unwrapped."""
    for line in lines:
        print(plain_text(line), file=sys.stderr if stderr else sys.stdout, flush=True)
