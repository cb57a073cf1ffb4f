"""The request handlers of the status pages, which read from the store."""

from datetime import UTC, datetime, timedelta

from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import HTMLResponse

from tidegauge import report
from tidegauge.check_state import CheckState
from tidegauge.config.addresses import STAMP
from tidegauge.monitor import store
from tidegauge.monitor.statuses import read_statuses
from tidegauge.report import site
from tidegauge.status import MonitorStatus

CHECKS_A_PAGE = 400
_SECOND = timedelta(seconds=1)


def overview(request: Request) -> HTMLResponse:
    return HTMLResponse(site.overview(read_statuses(), mlflow=request.app.state.mlflow))


def monitor(request: Request) -> HTMLResponse:
    status, before = _status(request), _before(request)
    checks = store.read_past(status.monitor, CHECKS_A_PAGE + 1, before=before)
    latest = store.read_ranges(status.monitor, 7, before=before)
    ranged = [] if latest is None else latest.collect()["column"].unique().to_list()
    shown, has_earlier = checks[-CHECKS_A_PAGE:], len(checks) > CHECKS_A_PAGE
    return HTMLResponse(site.monitor(status, shown, ranged, before=before, has_earlier=has_earlier))


def column(request: Request) -> HTMLResponse:
    status, name = _status(request), request.query_params.get("name", "")
    periods = store.read_ranges(status.monitor, CHECKS_A_PAGE, before=_before(request))
    if periods is None or (ranges := periods.filter(column=name).collect()).is_empty():
        raise HTTPException(404, "This monitor has no expected range for such a column.")
    return HTMLResponse(site.column(status, name, ranges))


def check(request: Request) -> HTMLResponse:
    status, end = _status(request), _time(request.path_params["end"])
    name, checks = status.monitor, store.read_past(status.monitor, 2, before=end + _SECOND)
    if not checks or checks[-1].as_of < end:
        raise HTTPException(404, "This monitor has checked no window that ends then.")
    shown = checks.pop()
    runs = store.read_checks(name, first=shown.as_of, last=shown.as_of)
    result = next((run.result for run in runs if run.checked_at == shown.checked_at), None)
    page = result and (
        store.read_report(name, shown.as_of)
        or report.render(CheckState(result=result), timezone=status.timezone)
    )
    others = [run for run in runs if run.checked_at and run.checked_at != shown.checked_at]
    return HTMLResponse(
        site.check(
            status,
            shown,
            page or "",
            other_runs=[(run.checked_at, run.backfill, run.result or run.error) for run in others],
            previous_end=checks[0].as_of if checks else None,
            next_end=store.window_after(name, shown.as_of),
        )
    )


def _status(request: Request) -> MonitorStatus:
    name = request.path_params["name"]
    if not (status := name.isprintable() and store.read_status(name)):
        raise HTTPException(404, "This store has no monitor of that name.")
    return status


def _before(request: Request) -> datetime | None:
    given = request.query_params.get("before")
    return _time(given) if given else None


def _time(text: str) -> datetime:
    try:
        return min(datetime.strptime(text, STAMP), datetime(9000, 1, 1)).replace(tzinfo=UTC)
    except ValueError:
        raise HTTPException(404, "A time in an address is written like 20250331T000000Z.") from None
