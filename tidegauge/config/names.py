"""Which monitor a command means. It needs neither torch nor the config's secrets."""

import unicodedata
from pathlib import Path

from tidegauge.errors import InputError


def monitor_name(given: str) -> str:
    """The name in that config file or, if there is no such file, ``given`` itself."""
    path = Path(given).expanduser()
    if not path.is_file() and path.suffix.lower() not in (".yaml", ".yml"):
        return unicodedata.normalize("NFC", given)
    from tidegauge.config.document import MAX_BYTES, read_document
    from tidegauge.config.variables import Variables

    try:
        with path.open("rb") as file:
            written = read_document(file.read(MAX_BYTES + 1))
    except (OSError, InputError) as error:
        reason = (
            f"{error.strerror}; give a monitor's config or name"
            if isinstance(error, OSError)
            else error
        )
        raise InputError(f"{path}: {reason}") from None
    variables = Variables()
    name = variables.expand(written.get("name") if isinstance(written, dict) else None, "name")
    if variables.missing:
        raise InputError(f"{path}: {variables.missing[0]}")
    if name is None:
        raise Nameless(f"{path} has no name; give a monitor's config or name")
    return unicodedata.normalize("NFC", str(name))


class Nameless(InputError):
    """A YAML file that is no monitor, such as one of shared defaults."""
