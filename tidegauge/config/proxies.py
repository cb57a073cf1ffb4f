"""Bypassing any proxy for the servers that tidegauge starts on this machine."""

import os
import re
import sys
import urllib.request
from contextlib import suppress

from tidegauge.config.ports import LOOPBACK

_HOST = re.compile(r"(\*\.)?[\w.-]+")


def bypass_proxy_for_loopback() -> None:
    """Add loopback to ``no_proxy``, and leave every other address on the route that it had.

    On macOS and Windows, Python ignores the system's proxy settings once any such variable is
    set, so those settings are first copied into the environment.
    """
    proxies = urllib.request.getproxies()
    direct = proxies.pop("no", "").split(",")
    if not proxies or direct == ["*"] or LOOPBACK in direct:
        return
    if not urllib.request.getproxies_environment():
        os.environ.update({f"{scheme}_proxy": url for scheme, url in proxies.items()})
        # The variable can hold hosts and domains, but no other pattern.
        direct = [each.lstrip("*") for each in _system_exceptions() if _HOST.fullmatch(each)]
    os.environ["no_proxy"] = ",".join(filter(None, [*direct, LOOPBACK]))


def _system_exceptions() -> list[str]:
    """The addresses that the system reaches directly, from where ``urllib`` reads them."""
    if sys.platform == "darwin":
        from _scproxy import _get_proxy_settings

        return list(_get_proxy_settings().get("exceptions", ()))
    if sys.platform == "win32":
        import winreg

        path = r"Software\Microsoft\Windows\CurrentVersion\Internet Settings"
        with suppress(OSError), winreg.OpenKey(winreg.HKEY_CURRENT_USER, path) as key:
            return winreg.QueryValueEx(key, "ProxyOverride")[0].replace(";", " ").split()
    return []
