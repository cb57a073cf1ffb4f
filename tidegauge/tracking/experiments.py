"""An experiment's tags and description, which say where its monitors stand."""

from datetime import UTC, datetime
from zoneinfo import ZoneInfo

from mlflow import MlflowClient
from mlflow.exceptions import MlflowException
from pydantic import ValidationError

from tidegauge.status import MonitorStatus, most_urgent_first
from tidegauge.tracking.backend import Backend, Lock
from tidegauge.tracking.entry import NOTE
from tidegauge.tracking.runs import find_experiment

_STATE = "mlflow.tidegauge."  # MLflow's lists hide the tags that have its prefix.
_END = "*tidegauge rewrites the text above at each check. Notes below this line are kept.*"
_LONGEST_CAUSE = 200


class _State(MonitorStatus):
    page_url: str | None = None


def show(backend: Backend, lock: Lock, name: str, status: MonitorStatus, url: str | None) -> None:
    """Each monitor keeps its state in a tag of its own, and the rest is made from all of those."""
    shown = {"monitor", "status", "tone", "alerting", "since", "verdict", "cause", "timezone"}
    own = _State(page_url=url, **status.model_dump(include=shown | {"last_check", "window_end"}))
    with lock(f"mlflow {backend.address}"):
        client = backend.client()
    with lock(f"mlflow {backend.address} {name}"):
        experiment_id = find_experiment(client, backend, name)
        tags = client.get_experiment(experiment_id).tags
        states = _states(tags)
        if _is_behind(own, states.get(own.monitor)):
            return
        states[own.monitor] = own
        ranked = [states[each.monitor] for each in most_urgent_first([*states.values()])]
        stored = own.model_dump_json(exclude_defaults=True, exclude_computed_fields=True)
        note = _description(ranked, tags.get(NOTE, ""), backend.service.longest_tag)
        wanted = {_STATE + own.monitor: stored, NOTE: note}
        _write(client, experiment_id, tags, wanted | _tags(ranked))


def _states(tags: dict[str, str]) -> dict[str, _State]:
    states = {}
    for key, text in tags.items():
        if key.startswith(_STATE):
            try:
                states[key.removeprefix(_STATE)] = _State.model_validate_json(text)
            except ValidationError:  # Its monitor's next check writes it anew.
                continue
    return states


def _is_behind(own: _State, shown: _State | None) -> bool:
    """True if MLflow shows a later window, from another store. One in the future is ignored."""
    if not (shown and shown.window_end and own.window_end):
        return False
    return own.window_end < shown.window_end <= datetime.now(UTC)


def _tags(ranked: list[_State]) -> dict[str, str | None]:
    """Those of the most urgent monitor."""
    first, is_shared = ranked[0], len(ranked) > 1
    alerting = f"{sum(each.alerting for each in ranked)} of {len(ranked)}"
    return {
        "status": first.status,
        "since": _time(first.since, first),
        "cause": _cause(first),
        "last_check": _time(first.last_check, first),
        "page_url": first.page_url,
        "monitor": first.monitor if is_shared else None,
        "monitors_alerting": alerting if is_shared else None,
    }


def _description(ranked: list[_State], before: str, longest: int) -> str:
    """A paragraph for each monitor that there is room for, above whatever people have written."""
    notes = before.partition(_END)[2].strip() if _END in before else before
    room, kept = longest - len(notes) - 2 * len(_END), list[str]()
    for each in ranked:
        paragraph = _paragraph(each, named=len(ranked) > 1)
        if (room := room - len(paragraph) - 2) < 0:
            kept.append(f"And {len(ranked) - len(kept)} more.")
            break
        kept.append(paragraph)
    text = "\n\n".join(filter(None, [*kept, _END, notes]))
    return text if len(text) <= longest else notes  # MLflow would cut their end off.


def _paragraph(state: _State, *, named: bool) -> str:
    """Markdown in which every word from the data is in a code span, where it stays text."""
    where = f" in `{state.monitor}`" * named
    since = f" since {_time(state.since, state)}" if state.since else ""
    cause = f": `{_cause(state)}`" if state.cause else ""
    checked = f" Last check {_time(state.last_check, state)}." if state.last_check else ""
    link = f" [Status page](<{state.page_url}>)" if state.page_url else ""
    return f"{state.verdict}{where}{since}{cause}.{checked}{link}"


def _cause(state: _State) -> str | None:
    return state.cause and " ".join(state.cause.replace("`", "'").split())[:_LONGEST_CAUSE]


def _time(moment: datetime | None, state: _State) -> str | None:
    return f"{moment.astimezone(ZoneInfo(state.timezone)):%Y-%m-%d %H:%M %Z}" if moment else None


def _write(
    client: MlflowClient, experiment_id: str, tags: dict[str, str], wanted: dict[str, str | None]
) -> None:
    for key, text in wanted.items():
        if text and text != tags.get(key):
            client.set_experiment_tag(experiment_id, key, text)
        elif not text and tags.get(key):
            try:
                client.delete_experiment_tag(experiment_id, key)
            except MlflowException:  # Older servers cannot delete one.
                client.set_experiment_tag(experiment_id, key, "")
