"""Where the servers that tidegauge starts listen."""

import socket
from ipaddress import ip_address

from tidegauge.errors import InputError

LOOPBACK = "127.0.0.1"


def is_loopback(host: str) -> bool:
    try:
        return host == "localhost" or ip_address(host).is_loopback
    except ValueError:
        return False


def free_port(port: int = 0, *, remedy: str = "") -> int:
    """That port if it is free, or by default any. A server would find out only after starting."""
    try:
        with socket.create_server((LOOPBACK, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        raise InputError(
            f"port {port} is not free; {remedy}, or choose another with --port"
        ) from None
