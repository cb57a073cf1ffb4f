"""Keeping a monitor's secrets out of messages and logs."""

import logging
import re
import traceback
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from typing import Any
from urllib.parse import quote, unquote

from pydantic import BaseModel, SecretStr

from tidegauge.errors import TidegaugeError

_SHORTEST = 4  # Hiding every "1" or "us" would garble a message and protect nothing.
_PASSWORD = re.compile(r"(://[^/:@\s]*:)(\S+)@")
_CHATTY = ("apprise", "httpx", "urllib3.connectionpool")


class Secrets:
    """The values of a config's ``${VARIABLES}`` and secret fields, and what to show instead.

    >>> Secrets({"TOKEN": "s3cr3t"}).hide("no such table s3cr3t in sql://me:pw@host")
    'no such table ${TOKEN} in sql://me:***@host'
    """

    def __init__(self, variables: Mapping[str, str], config: BaseModel | None = None) -> None:
        fields = list(_secret_fields(config))
        passwords = [match[2] for field in fields if (match := _PASSWORD.search(field))]
        shown = dict.fromkeys(fields + passwords, "***")
        shown |= {value: f"${{{name}}}" for name, value in variables.items()}
        self._shown = {
            spelling: instead
            for secret, instead in shown.items()
            for spelling in (secret, quote(secret, safe=""), unquote(secret))
            if len(spelling) >= _SHORTEST
        }

    def hide(self, text: str) -> str:
        """``text`` without any of the secrets, or the password of any URL."""
        if longest_first := sorted(self._shown, key=len, reverse=True):
            pattern = "|".join(map(re.escape, longest_first))
            text = re.sub(pattern, lambda match: self._shown[match[0]], text)
        return _PASSWORD.sub(r"\1***@", text)

    @contextmanager
    def hidden(self) -> Iterator[None]:
        """Take the secrets out of any error raised inside, and out of its causes."""
        try:
            yield
        except TidegaugeError as error:
            error.args = tuple(self.hide(str(part)) for part in error.args)
            raise error from None
        except Exception as error:
            shown = "".join(traceback.format_exception(error))
            if self.hide(shown) == shown:
                raise
            raise RuntimeError(self.hide(f"{type(error).__name__}: {error}\n{shown}")) from None


def without_login(url: str) -> str:
    """A link without its user and password.

    >>> without_login("https://ana:p@ss@host/runs?by=a@b")
    'https://host/runs?by=a@b'
    """
    return re.sub(r"(?<=://)[^/]*@", "", url, count=1)


def without_credentials(place: str) -> str:
    """A path as it is, or a URL without its user, password and signature.

    >>> without_credentials("s3://me:pw@bucket/a.csv?X-Amz-Signature=abc")
    's3://bucket/a.csv'
    """
    if "://" not in place:
        return place
    return re.sub(r"[?#][^?#]*=.*", "", without_login(place))


def without_url_secrets(text: str) -> str:
    """Text without the user, password and query of any URL. A path that has an @ is cut too.

    >>> without_url_secrets("no route to https://ana:p@ss/1@host/mlflow?token=2 today")
    'no route to https://host/mlflow today'
    """
    return re.sub(r"://(?!/)(?:\S*@)?([^\s?]*)\S*", r"://\1", text)


@contextmanager
def urls_unlogged() -> Iterator[None]:
    """Silence the libraries that log the URLs they are given, tokens included."""

    def drop(record: logging.LogRecord) -> bool:
        return False

    with ExitStack() as stack:
        for logger in map(logging.getLogger, _CHATTY):
            logger.addFilter(drop)
            stack.callback(logger.removeFilter, drop)
        yield


def _secret_fields(value: Any) -> Iterator[str]:
    if isinstance(value, SecretStr):
        yield value.get_secret_value()
    elif isinstance(value, BaseModel | dict):
        yield from _secret_fields(list(dict(value).values()))
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _secret_fields(item)
