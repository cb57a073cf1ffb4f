"""Configs as people type them, and errors that help without giving a secret away."""

import pickle
import traceback
from datetime import UTC, datetime, timedelta

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from tidegauge.config.check import Check
from tidegauge.config.document import read_document
from tidegauge.config.load import load_monitor, load_monitors
from tidegauge.errors import InputError

BASE = "name: flights\nsource: {path: flights.parquet}\ntime_column: time_hour\n"
FULL = """\
name: flights
source: {path: flights.parquet}        # relative to this file
seed: 1
time_column: time_hour
windows: {current: 1d, reference: 28d} # half-open
columns: {ignore: [tailnum]}
schedule: "0 6 * * *"
alerts: [{webhook: "${ALERT_URL}"}]    # or {notify: APPRISE_URL}
retrain: {deployment: train/production}
"""


@pytest.fixture
def load(tmp_path, monkeypatch):
    monkeypatch.setenv("ALERT_URL", "https://hooks.example/s3cr3t")

    def load(content: str | bytes):
        path = tmp_path / "monitor.yaml"
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return load_monitor(path)

    return load


def test_a_full_config(load, tmp_path):
    monitor = load(FULL)
    assert monitor.source.folder == tmp_path
    assert monitor.alerts[0].address == "https://hooks.example/s3cr3t"
    assert (monitor.retrain.after, monitor.cooldown) == (2, timedelta(days=7))
    assert monitor.settings.columns.ignore == ("tailnum",)
    assert "s3cr3t" not in repr(monitor) + monitor.model_dump_json()
    assert b"s3cr3t" not in pickle.dumps(monitor.settings)


@pytest.mark.parametrize(
    "content",
    [
        FULL.encode("utf-8-sig"),
        FULL.encode("utf-16"),
        FULL.replace("\n", "\r\n"),
        "---\n" + FULL + "...\n",
        FULL + "segments:\nvalidation:\n# dask:\n",
        FULL.replace('"0 6 * * *"', "0  6 * * *"),
        FULL.replace('[{webhook: "${ALERT_URL}"}]', "\n  webhook: ${ALERT_URL}"),
        FULL.replace('[{webhook: "${ALERT_URL}"}]', "\n- webhook: |\n    ${ALERT_URL}\n#"),
        FULL.replace("[tailnum]", "tailnum").replace("28d", "4 weeks"),
        FULL.replace("seed: 1", "seed: ${UNSET:-1}\nalpha: 5e-2\nstore_values: no"),
        FULL.replace("{current: 1d,", "{<<: &usual {current: 1d},"),
    ],
)
def test_other_spellings_mean_the_same(load, content):
    assert load(content).model_dump() == load(FULL).model_dump()


def test_names_that_look_like_something_else_stay_names(load):
    names = ["no", "on", "007", "06:00", "2012", "2012-01-01", "âge"]
    assert list(load(f"{BASE}columns: {{ignore: [{', '.join(names)}]}}").columns.ignore) == names


def test_a_name_is_the_same_however_its_accents_are_stored(load):
    assert load(BASE.replace("name: flights", "name: cafe\u0301")).name == "caf\u00e9"


def test_a_variable_is_never_read_as_yaml(load, monkeypatch):
    monkeypatch.setenv("ODD", "a: [b, #c ${ALERT_URL}")
    monitor = load(BASE + "unit: ${ODD}\nsegments: $${ODD}")
    assert (monitor.unit, monitor.segments) == ("a: [b, #c ${ALERT_URL}", ("${ODD}",))


def _bomb(merge: bool) -> str:
    level = "{{<<: [{}]}}" if merge else "[{}]"
    lines = [f"a{k}: &a{k} " + level.format(", ".join([f"*a{k - 1}"] * 9)) for k in range(1, 9)]
    return "\n".join(["a0: &a0 {x: 1}", *lines])


@pytest.mark.parametrize(
    ("content", "told"),
    [
        ("", "tidegauge init"),
        ("name: a", "time_column: is missing"),
        (BASE + "alert: []", "did you mean 'alerts'"),
        (BASE + "name: b", "name is on lines 1 and 4"),
        (BASE + "windows:\n\tcurrent: 1d", "spaces, not tabs"),
        (BASE + "schedule: */5 * * * *", "quotes around a value that begins with"),
        (BASE + "schedule: daily at six", "schedule: is neither"),
        (BASE + "alerts: [{webhook: ${ALERT_URL}}]", "line 4 .* quotes"),
        (BASE + "alerts: [{webhook: 'https://s3cr3t}]", "line 4"),
        (BASE + "alerts: ['https://a/s3cr3t']", "alerts.0: say what it is"),
        (BASE + "alerts: [{webhook: 'slack://s3cr3t'}]", "use notify"),
        (BASE + "alerts: [{notify: 'nothing://s3cr3t'}]", "Apprise"),
        (BASE + "alerts: [{webhook: 'http://a/s3cr3t', block: a/b}]", "give one of"),
        (BASE + "alerts: [{webhook: '${UNSET}'}]", "alerts.0.webhook: .* UNSET is not set"),
        (BASE + "cooldown: ${ALERT_URL}", r"cooldown: '\$\{ALERT_URL\}' is not a duration"),
        (BASE + "retrain: {deployment: train}", "retrain.deployment: write it as"),
        (BASE.replace("name: flights", "name: ../x"), "name: use up to"),
        (BASE + "unit: !!python/name:os.system", "!tag"),
        (BASE + "---\n" + BASE, "one monitor in each file"),
        ((BASE + "# été").encode("cp1252"), "UTF-8"),
        pytest.param(BASE + "#" * 1_000_000, "over 1,000,000 bytes", id="large"),
        pytest.param("a: " + "[" * 100_000, "nested more than 20", id="deep"),
        ("a: &a [*a]", "nested more than 20"),
        pytest.param(_bomb(merge=False), "fewer aliases", id="aliases"),
        pytest.param(_bomb(merge=True), "fewer aliases", id="merges"),
    ],
)
def test_mistakes_are_named_without_secrets(load, content, told, caplog):
    with pytest.raises(InputError, match=told) as refusal:
        load(content)
    assert "monitor.yaml" in str(refusal.value)
    assert "s3cr3t" not in "".join(traceback.format_exception(refusal.value)) + caplog.text


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.sampled_from([*"[]{}:,-?&*!|>'\"#\n \t1.a_", "<<", "!!int ", "&a ", "*a"])))
def test_any_text_is_read_or_refused(pieces):
    try:
        read_document("".join(pieces).encode())
    except InputError as error:
        assert ";" in str(error), "a refusal has a remedy"  # noqa: PT017


def test_a_missing_file_and_a_shared_name_are_refused(tmp_path):
    paths = [tmp_path / "a.yaml", tmp_path / "b.yaml"]
    with pytest.raises(InputError, match="No such file"):
        load_monitors(paths)
    for path in paths:
        path.write_text(BASE)
    with pytest.raises(InputError, match="both named flights"):
        load_monitors(paths)


def test_errors_lose_their_secrets_and_those_of_their_causes(load):
    monitor = load(FULL.replace("path: flights.parquet", "url: 'x://me:p%40ss@db', table: t"))

    def fail():
        try:
            raise OSError(f"cannot reach {monitor.alerts[0].address}")
        except OSError as error:
            raise KeyError("@".join(["p", "ss"])) from error

    with pytest.raises(RuntimeError) as hidden, monitor.secrets.hidden():
        fail()
    told = "".join(traceback.format_exception(hidden.value))
    assert "cannot reach ${ALERT_URL}" in told
    assert "s3cr3t" not in told
    assert "p@ss" not in told


@pytest.mark.parametrize(("hour", "label"), [(6, "2025-03-08"), (8, "2025-03-09")])
def test_the_window_follows_from_the_scheduled_time_and_the_delay(load, tmp_path, hour, label):
    load(BASE + "windows: {delay: 3h, timezone: America/New_York}")
    scheduled = datetime(2025, 3, 10, hour, tzinfo=UTC)
    assert Check.of(tmp_path / "monitor.yaml", None, scheduled=scheduled).label == label
