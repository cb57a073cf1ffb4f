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
    """That port, or any. A server would notice that it is taken only once it had started."""
    try:
        with socket.create_server((LOOPBACK, port)) as probe:
            return probe.getsockname()[1]
    except (OSError, OverflowError):
        raise InputError(
            f"port {port} is not free; {remedy}, or choose another with --port"
        ) from None
