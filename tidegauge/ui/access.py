"""Who may read the status pages: anyone on this machine, or whoever has the token."""

import hashlib
import hmac
import os
from dataclasses import dataclass, field
from typing import Self
from urllib.parse import parse_qs, quote, urlsplit

from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, RedirectResponse, Response

from tidegauge.config.addresses import URL_VARIABLE
from tidegauge.config.ports import is_loopback
from tidegauge.errors import InputError
from tidegauge.report import site

TOKEN_VARIABLE = "TIDEGAUGE_UI_TOKEN"
_SHORTEST_TOKEN, _LONGEST_FORM = 16, 4096
_COOKIE, _COOKIE_SECONDS = "tidegauge", 30 * 24 * 3600


@dataclass(frozen=True)
class Access:
    """The token, if one is needed, and the host name of a proxy in front of the pages."""

    token: str = field(default="", repr=False)
    public_host: str | None = None

    @classmethod
    def configured(cls, host: str) -> Self:
        """Read the settings for pages that listen on ``host``. Raise if they need a token."""
        token = os.environ.get(TOKEN_VARIABLE, "").strip()
        remedy = (
            f"set {TOKEN_VARIABLE} to a long secret, such as the output of `openssl rand -hex 24`"
        )
        if not (token or is_loopback(host)):
            raise InputError(
                f"other machines can reach {host}, so the pages need a token; {remedy}"
            )
        if 0 < len(token) < _SHORTEST_TOKEN:
            raise InputError(f"the token has under {_SHORTEST_TOKEN} characters; {remedy}")
        return cls(token, urlsplit(os.environ.get(URL_VARIABLE, "").strip()).hostname)

    async def refusal(self, request: Request) -> Response | None:
        """Return the response that denies this request, or None if it is allowed."""
        if not self.token:
            return self._refuse_other_hosts(request)
        scheme, _, given = request.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _same(given.strip(), self.token):
            return None
        if request.method == "POST":
            return await self._sign_in(request)
        if _same(request.cookies.get(_COOKIE, ""), self._session):
            return None
        return _form("These pages need an access token. Ask the person who runs them.")

    def _refuse_other_hosts(self, request: Request) -> Response | None:
        """Refuse unknown host names, which stops DNS rebinding attacks."""
        name = request.url.hostname or ""
        if is_loopback(name) or name == self.public_host:
            return None
        remedy = f"Open them at 127.0.0.1, or set {URL_VARIABLE} or {TOKEN_VARIABLE}."
        return PlainTextResponse(f"These pages do not answer to that host name. {remedy}", 403)

    async def _sign_in(self, request: Request) -> Response:
        """Check the posted token, set the cookie, and redirect to the requested page."""
        body = b""
        async for chunk in request.stream():
            if len(body := body + chunk) > _LONGEST_FORM:
                break
        given = parse_qs(body.decode(errors="replace")).get("token", [""])[0]
        if not _same(given.strip(), self.token):
            return _form("That is not the token. Try again.")
        page = quote(request.scope["path"].rpartition("/")[2], safe="")
        response = RedirectResponse(f"./{page}?{request.url.query}".removesuffix("?"), 303)
        secure = request.headers.get("x-forwarded-proto", request.url.scheme) == "https"
        response.set_cookie(_COOKIE, self._session, _COOKIE_SECONDS, secure=secure, httponly=True)
        return response

    @property
    def _session(self) -> str:
        """The cookie's value. It is derived from the token, so a new token signs everyone out."""
        return hmac.new(self.token.encode(), b"session", hashlib.sha256).hexdigest()


def _same(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


def _form(text: str) -> Response:
    page = site.message("Sign in", text, "./", asks_for_token=True)
    return HTMLResponse(page, 401, {"WWW-Authenticate": "Bearer"})
