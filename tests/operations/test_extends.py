"""Configs that extend shared files."""

from datetime import timedelta

import pytest

from tidegauge.config.load import load_monitor, load_monitors
from tidegauge.errors import InputError

BASE = "source: {path: rows.csv, format: csv}\ntime_column: t\n"


@pytest.fixture
def write(tmp_path):
    def write(name, text):
        (path := tmp_path / name).parent.mkdir(exist_ok=True)
        path.write_text(text)
        return path

    return write


def test_mappings_merge_lists_replace_and_null_resets(write):
    write("a.yaml", BASE + "windows: {reference: 30d}\ncolumns: {ignore: [x]}\ncooldown: 1d")
    write("b.yaml", "extends: a.yaml\nwindows: {reference: 35d, delay: 1h}\nalpha: ${UNSET}")
    write("c.yaml", "extends: a.yaml\nwindows: {delay: 2h}")
    own = "name: m\nextends: [b.yaml, c.yaml]\ncolumns: {ignore: [y]}\ncooldown: null\nalpha: 0.1"
    monitor = load_monitor(write("m.yaml", own))
    assert monitor.windows.reference == timedelta(35)
    assert monitor.windows.delay == timedelta(hours=2)
    assert (monitor.columns.ignore, monitor.cooldown) == (("y",), timedelta(7))


def test_a_channel_never_inherits_anothers_headers(write):
    write("a.yaml", BASE + "alerts: {webhook: 'https://a.test', headers: {Authorization: x}}")
    own = "name: m\nextends: a.yaml\nalerts: {webhook: 'https://b.test'}"
    [channel] = load_monitor(write("m.yaml", own)).alerts
    assert (channel.address, channel.headers) == ("https://b.test", {})


def test_paths_start_at_the_file_that_has_them(write, tmp_path):
    model = "columns: {prediction: p, target: y, key: k}\nperformance: {labels: y.csv}\n"
    write("all.yaml", BASE + model + "validation: {suite: s.json}")
    own = "extends: ../all.yaml\nname: m\nreference: {path: r.csv}\nsource: {decimal: ','}"
    monitor = load_monitor(write("team/m.yaml", own))
    assert monitor.source.folder == monitor.performance.labels.folder == tmp_path
    assert monitor.reference.folder == tmp_path / "team"
    assert monitor.validation.suite == tmp_path / "s.json"


def test_another_kind_of_source_replaces_the_inherited_one(write, monkeypatch):
    monkeypatch.setenv("DB", "sqlite:///hidden.db")
    write("a.yaml", BASE)
    write("b.yaml", "extends: a.yaml\nsource: {url: '${DB}', table: orders}")
    monitor = load_monitor(write("m.yaml", "extends: b.yaml\nname: m\nsource: {query: q}"))
    source = monitor.source
    assert (source.path, source.format, source.table, source.query) == (None, None, None, "q")
    assert monitor.secrets.hide("sqlite:///hidden.db") == "${DB}"


@pytest.mark.parametrize(
    ("shared", "error"),
    [
        (BASE + "alpah: 1", r"unknown key 'alpah'.*a\.yaml"),
        (BASE + "windows: {delay: soon}", r"windows\.delay: .*a\.yaml"),
        (BASE + "alerts: [{webhook: '${UNSET}'}]", r"UNSET is not set.*a\.yaml"),
        (BASE + "name: shared", "name: is missing"),
        ("a: [", r"a\.yaml, which m\.yaml extends: line"),
        ("extends: m.yaml", "cycle"),
        ("extends: gone.yaml", r"gone\.yaml, which a\.yaml extends: No such file"),
        ("extends: {a: b}", "give a path or a list"),
        ("extends: 0.yaml", "past 10 levels"),
    ],
)
def test_errors_name_their_file(write, shared, error):
    for level in range(12):
        write(f"{level}.yaml", f"extends: {level + 1}.yaml")
    write("a.yaml", shared)
    with pytest.raises(InputError, match=error):
        load_monitor(write("m.yaml", "extends: a.yaml\n" + "name: m" * ("name" not in shared)))


def test_a_glob_may_match_the_shared_file(write):
    shared, first = write("a.yaml", BASE), write("m.yaml", "extends: a.yaml\nname: m")
    second = write("n.yaml", "extends: m.yaml\nname: n")
    assert list(load_monitors([shared, first, second])) == [first, second]
    with pytest.raises(InputError, match="name: is missing"):
        load_monitors([shared])
    with pytest.raises(InputError, match=r"m\.yaml: line 2"):
        load_monitors([shared, write("m.yaml", "extends: a.yaml\nname: [")])
