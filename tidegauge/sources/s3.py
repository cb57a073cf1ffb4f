"""One identity, region and endpoint for all requests to an S3-compatible store.

Arrow, Polars, deltalake and PyIceberg each look for credentials differently. So botocore finds
them, as the AWS command line does, and they are passed to each library.
"""

import os
import re
import time
from functools import cached_property
from typing import Any

from tidegauge.config.source import Storage

_AMAZON = r"https://s3(\.[\w-]+)?\.amazonaws\.com(\.cn)?"
_AWS_NAMES = "aws_access_key_id", "aws_secret_access_key", "aws_session_token"
_ASK_AGAIN_SECONDS = 300  # botocore renews a role's keys at least 10 minutes before they expire.


class S3:
    """The settings of each library for the store. Without credentials, requests are unsigned."""

    def __init__(self, storage: Storage) -> None:
        from botocore.session import Session

        session = Session(profile=storage.profile)
        if storage.access_key_id and storage.secret_access_key:
            session.set_credentials(
                storage.access_key_id.get_secret_value(),
                storage.secret_access_key.get_secret_value(),
                storage.session_token and storage.session_token.get_secret_value(),
            )
        self._credentials = session.get_credentials()
        self._region = (
            storage.region
            or os.environ.get("AWS_REGION")
            or session.get_config_variable("region")
            or "us-east-1"
        )
        found = storage.endpoint_url or session.create_client("s3", self._region).meta.endpoint_url
        self._endpoint = None if re.fullmatch(_AMAZON, found) else found

    @cached_property
    def arrow(self) -> Any:
        """Arrow's file system, which lists objects and fetches whole ones."""
        from pyarrow.fs import S3FileSystem

        key, secret, token = self._keys()
        return S3FileSystem(
            access_key=key,
            secret_key=secret,
            session_token=token,
            anonymous=not key,
            region=self._region,
            endpoint_override=self._endpoint,
            connect_timeout=5,
            request_timeout=60,
        )

    @cached_property
    def polars(self) -> dict[str, Any]:
        """The keywords for a scan of Parquet or Delta, which may outlast a role's keys."""

        def provide() -> tuple[dict[str, str], int]:
            return self._named_keys(*_AWS_NAMES), int(time.time()) + _ASK_AGAIN_SECONDS

        options = {
            "aws_region": self._region,
            "aws_endpoint_url": self._endpoint,
            "aws_allow_http": "true" if (self._endpoint or "").startswith("http://") else None,
            "aws_skip_signature": None if self._credentials else "true",
        }
        provider = provide if self._credentials else None
        return {"storage_options": _given(options), "credential_provider": provider}

    @property
    def delta(self) -> dict[str, str]:
        """The options to read a Delta table's log with."""
        keys = self._named_keys(*_AWS_NAMES) if self._credentials else {}
        return keys | self.polars["storage_options"]

    @property
    def iceberg(self) -> dict[str, str]:
        """The properties of an Iceberg table's file access."""
        names = "s3.access-key-id", "s3.secret-access-key", "s3.session-token"
        keys = self._named_keys(*names) if self._credentials else {"s3.anonymous": "true"}
        return keys | _given({"s3.region": self._region, "s3.endpoint": self._endpoint})

    def _named_keys(self, key: str, secret: str, token: str) -> dict[str, str]:
        """Name the keys. Blank the token if needed, or lake readers would add the environment's."""
        blank = {token: ""} if "AWS_SESSION_TOKEN" in os.environ else {}
        return blank | _given(dict(zip((key, secret, token), self._keys(), strict=True)))

    def _keys(self) -> tuple[str | None, ...]:
        return self._credentials.get_frozen_credentials()[:3] if self._credentials else (None,) * 3


def _given(options: dict[str, str | None]) -> dict[str, str]:
    return {name: value for name, value in options.items() if value}
