"""Who may read the status pages."""

import httpx
import pytest

from tests.operations.test_incidents import monitor_of
from tests.operations.test_status import record
from tidegauge.errors import InputError
from tidegauge.ui.access import TOKEN_VARIABLE, Access
from tidegauge.ui.server import serving

TOKEN = "a-long-token-for-the-pages"
PATHS = ["/", "/metrics", "/monitors/m", "/monitors/m/checks/20250401T000000Z"]


@pytest.mark.parametrize("host", ["0.0.0.0", "::", "", "10.1.2.3", "drift.example.com"])
def test_any_address_but_loopback_needs_a_token(host, monkeypatch):
    with pytest.raises(InputError, match="need a token"):
        Access.configured(host)
    monkeypatch.setenv(TOKEN_VARIABLE, "short")
    with pytest.raises(InputError, match="under 16 characters"):
        Access.configured(host)


def test_the_token_opens_the_pages_by_header_or_by_signing_in(database, monkeypatch):
    record("D", monitor_of())
    monkeypatch.setenv(TOKEN_VARIABLE, TOKEN)
    with serving(port=0) as url, httpx.Client(base_url=url, follow_redirects=True) as client:
        for header in ({}, {"Authorization": "Bearer wrong"}, {"Cookie": f"tidegauge={TOKEN}"}):
            answers = [client.get(path, headers=header) for path in PATHS]
            assert {each.status_code for each in answers} == {401}
            assert not any("Major drift" in each.text for each in answers)
        bearer = {"Authorization": f"Bearer {TOKEN}"}
        assert {client.get(path, headers=bearer).status_code for path in PATHS} == {200}
        assert client.post("/monitors/m", headers=bearer).status_code == 405
        assert client.get("/health").text == "ok"

        assert client.post(PATHS[-1], data={"token": "wrong"}).status_code == 401
        signed_in = client.post(PATHS[-1], data={"token": TOKEN})
        assert (signed_in.url.path, "Major drift" in signed_in.text) == (PATHS[-1], True)
        assert client.get("/").status_code == 200
        assert TOKEN not in client.cookies["tidegauge"]


def test_without_a_token_the_pages_answer_only_to_their_own_names(home, monkeypatch):
    monkeypatch.setenv("TIDEGAUGE_UI_URL", "https://drift.example.com/team")
    with serving(port=0) as url:
        assert url.startswith("http://127.0.0.1:")
        hosts = {"localhost:5080": 200, "drift.example.com": 200, "elsewhere.example.com": 403}
        assert {host: httpx.get(url, headers={"Host": host}).status_code for host in hosts} == hosts
        with pytest.raises(InputError, match="--pages-port"), serving(port=httpx.URL(url).port):
            pass
