"""The name in a config file, read without needing the config's variables or secrets."""

import unicodedata
from pathlib import Path

from tidegauge.errors import InputError

_REMEDY = "give a monitor's config or name"


class Nameless(InputError):
    """A YAML file that is no monitor, such as one of shared defaults."""


def name_in(path: Path) -> str:
    from tidegauge.config.document import read_file
    from tidegauge.config.variables import Variables

    try:
        written = read_file(path)
    except OSError as error:
        raise InputError(f"{path}: {error.strerror}; {_REMEDY}") from None
    except InputError as error:
        raise InputError(f"{path}: {error}") from None
    variables = Variables()
    name = variables.expand(written.get("name") if isinstance(written, dict) else None, "name")
    if variables.missing:
        raise InputError(f"{path}: {variables.missing[0]}")
    if name is None:
        raise Nameless(f"{path} has no name; {_REMEDY}")
    return unicodedata.normalize("NFC", str(name))
