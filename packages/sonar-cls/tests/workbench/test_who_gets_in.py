import http.client
import os
import socket
import stat
from pathlib import Path
from urllib.parse import urlsplit
from urllib.request import url2pathname

import httpx
import psutil
import pytest
from sonar_cls import InputError, open_workbench
from sonar_cls.workbench.routes import counts, judging, listening, models, recordings
from workbench_client import served

SECRET = "a secret outside the project"
ROUTES = [
    (method, "/api" + route.path.format(recording=1, name="marks.zip"))
    for screen in (counts, judging, listening, models, recordings)
    for route in screen.router.routes
    for method in route.methods
]


@pytest.fixture(scope="module")
def client(calls, tmp_path_factory):
    folder = tmp_path_factory.mktemp("guarded")
    (folder / "secret.html").write_text(SECRET)
    with served(calls, folder / "project") as client:
        client.folder = folder
        yield client


@pytest.fixture
def stranger(client):
    with httpx.Client(base_url=client.address, trust_env=False) as stranger:
        yield stranger


def raw(client, target, headers=()):
    """httpx would tidy a path before sending it."""
    connection = http.client.HTTPConnection(urlsplit(client.address).netloc)
    connection.request("GET", target, headers={"Authorization": f"Bearer {client.token}", **dict(headers)})
    with connection.getresponse() as response:
        answer = response.status, response.read().decode()
    connection.close()
    return answer


@pytest.mark.parametrize("sent", [None, "Bearer ", "Bearer wrong", "Bearer é".encode()])
def test_nothing_is_served_without_the_token(stranger, sent):
    assert len(ROUTES) > 15
    for method, path in [*ROUTES, ("GET", "/"), ("GET", "/?token=wrong"), ("GET", "/app.js"), ("GET", "/docs")]:
        response = stranger.request(method, path, headers={"Authorization": sent.strip()} if sent else {})
        assert (response.status_code, response.text[:9]) == (403, "To get in"), path
        assert "set-cookie" not in response.headers


def test_the_cookie_that_other_ports_would_see_opens_the_scripts_and_no_data(client, stranger):
    first = stranger.get("/", params={"token": client.token})
    assert "<title>Workbench" in first.text
    assert "default-src 'self'" in first.headers["content-security-policy"]
    assert client.token not in first.headers["set-cookie"]
    assert stranger.get("/app.js").status_code == stranger.get("/deck/deck.js").status_code == 200
    assert {stranger.request(method, path).status_code for method, path in ROUTES} == {403}


@pytest.mark.parametrize(
    "headers",
    [
        {"Origin": "http://elsewhere.example"},
        {"Origin": "http://127.0.0.1:1"},
        {"Origin": "null"},
        {"Sec-Fetch-Site": "cross-site"},
        {"Sec-Fetch-Site": "same-site"},
        {"Host": "rebound.example"},
        {"Host": "127.0.0.1.rebound.example"},
        {"Host": "rebound.example", "Origin": "http://rebound.example"},
    ],
)
def test_another_origin_or_host_gets_nothing_even_with_the_token(client, headers):
    for method, path in ROUTES:
        response = client.request(method, client.address + path, headers=headers)
        assert response.status_code == 403, path
        assert "access-control-allow-origin" not in response.headers


def test_a_forwarded_port_gets_in(client):
    assert client.get("status", headers={"Host": "localhost:9", "Origin": "http://localhost:9"}).status_code == 200


def test_a_tab_of_another_project_cannot_write_into_this_one(client):
    response = client.post("marks", json={}, headers={"X-Project": "another"})
    assert (response.status_code, response.text[:15]) == (409, "Another project")


def test_no_path_leads_to_a_file(client):
    secret = str(client.folder / "secret.html")
    for name in (secret, f"{'../' * 12}{secret}", f"{'..%2F' * 12}{secret.replace('/', '%2F')}", "../../secret.html"):
        for prefix in ("/", "/deck/", "/api/downloads/", "/api/recordings/"):
            status, text = raw(client, prefix + name)
            assert status in (400, 404)
            assert SECRET not in text
    for target in ("/api/recordings/99", "/api/recordings/-1/excerpt?start=0&end=1", "/api/downloads/marks.sqlite"):
        assert raw(client, target)[0] == 404
    assert raw(client, "/../opening.py")[0] == 404


def test_requests_past_their_limits_are_refused(client):
    assert client.post("marks", content=b" " * 20_000).status_code == 413
    assert client.post("marks", content=iter([b"{}"])).status_code == 413
    for wrong in ({"label": "x" * 201}, {"label": " "}, {"start": -1}, {"start": 61, "end": 62}, {"low": 5, "high": 1}):
        assert client.mark(**{"recording": 1, "start": 1} | wrong).status_code == 400
    for wrong in ({"level": 99}, {"high": 1001}, {"low": "nan"}, {"sharpness": 9}):
        asked = {"level": -4, "index": 0, "low": 0, "high": 1000} | wrong
        assert client.get("recordings/1/tile", params=asked).status_code == 400
    assert client.ask("status")["revision"] == 0


def test_it_listens_on_loopback_alone(client):
    port = urlsplit(client.address).port
    own = [each for each in psutil.Process().net_connections() if each.status == "LISTEN" and each.laddr.port == port]
    assert [each.laddr.ip for each in own] == ["127.0.0.1"]


def test_a_port_that_is_taken_is_named(calls, tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken, pytest.raises(InputError, match="Choose another `port`"):
        open_workbench(calls, tmp_path / "project", port=taken.getsockname()[1])
    assert not (tmp_path / "project").exists()


@pytest.mark.skipif(os.name == "nt", reason="needs POSIX permissions")
def test_the_browser_gets_the_token_from_a_file_that_only_its_user_can_read(calls, tmp_path, monkeypatch):
    opened = []
    monkeypatch.setattr("webbrowser.open", opened.append)
    with open_workbench(calls, tmp_path / "project", port=0) as bench:
        bench.show()
        file = Path(url2pathname(urlsplit(opened[0]).path))
        assert "token" not in opened[0].rpartition("/")[2]
        assert bench.url in file.read_text()
        assert stat.S_IMODE(file.stat().st_mode) == 0o600
    assert not file.exists()
