"""The status pages as an ASGI application. It only reads."""

from collections.abc import Awaitable, Callable

from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.middleware import Middleware
from starlette.middleware.base import BaseHTTPMiddleware
from starlette.middleware.gzip import GZipMiddleware
from starlette.requests import Request
from starlette.responses import HTMLResponse, PlainTextResponse, Response
from starlette.routing import Route

from tidegauge.errors import TidegaugeError
from tidegauge.monitor.statuses import read_statuses
from tidegauge.report import site
from tidegauge.ui import pages
from tidegauge.ui.access import Access
from tidegauge.ui.metrics import CONTENT_TYPE, exposition

_HEADERS = {
    "Content-Security-Policy": (
        "default-src 'none'; style-src 'unsafe-inline'; img-src data:; form-action 'self'; "
        "base-uri 'none'; frame-ancestors 'none'"
    ),
    "Cache-Control": "no-store",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def application(access: Access, *, mlflow: str | None = None) -> Starlette:
    """Build the app that serves the pages and metrics. The overview links to ``mlflow``."""

    async def guard(request: Request, answer: Callable[[Request], Awaitable[Response]]) -> Response:
        refusal = None if request.scope["path"] == "/health" else await access.refusal(request)
        response = refusal or await answer(request)
        response.headers.update(_HEADERS)
        return response

    app = Starlette(
        routes=[
            Route("/", pages.overview),
            Route("/monitors/{name}", pages.monitor),
            Route("/monitors/{name}/column", pages.column),
            Route("/monitors/{name}/checks/{end}", pages.check),
            Route("/metrics", _metrics),
            Route("/health", lambda _: PlainTextResponse("ok")),
        ],
        middleware=[
            Middleware(GZipMiddleware, compresslevel=1),
            Middleware(BaseHTTPMiddleware, dispatch=guard),
        ],
        exception_handlers={HTTPException: _explain, TidegaugeError: _explain},
    )
    app.router.redirect_slashes = False  # Its redirect would drop the prefix of a proxy.
    app.state.mlflow = mlflow
    return app


def _metrics(_: Request) -> Response:
    return Response(exposition(read_statuses()), media_type=CONTENT_TYPE)


def _explain(request: Request, error: Exception) -> Response:
    """Render an error page. An unreadable store gives 503, never an empty list of monitors."""
    root = "../" * (request.scope["path"].count("/") - 1) or "./"
    if isinstance(error, HTTPException):
        page = site.message("There is no such page.", error.detail, root)
        return HTMLResponse(page, error.status_code, error.headers)
    return HTMLResponse(site.message("The monitors' state is not known.", str(error), root), 503)
