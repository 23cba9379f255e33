"""Each rule of safety, over HTTP, against a server that the test has started."""

import http.client
import json
import signal
import socket
import stat
import subprocess
import sys
import time
from typing import NamedTuple
from urllib.parse import quote

import psutil
import pytest
import served

POSTED = ("/start", "/draw", "/act", "/download", "/upload", "/stop")
SCHOOLS = {"data.id": "example:caschool", "model.formula": "testscr ~ str"}


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes


def ask(server, path, body=b"", method="POST", **headers):
    headers = {"X-Leastwise-Token": server.token} | {name.replace("_", "-"): text for name, text in headers.items()}
    connection = http.client.HTTPConnection("127.0.0.1", server.port, timeout=60)
    try:
        connection.request(method, path, body, {name: text for name, text in headers.items() if text is not None})
        response = connection.getresponse()
        return Reply(response.status, response.headers, response.read())
    finally:
        connection.close()


def work(server, path, state, **fields):
    return json.loads(ask(server, path, json.dumps({"job": "test", "state": state, **fields})).body)


def part(server, name, state):
    return work(server, "/draw", state, parts=[name])["parts"][name]


def upload(server, content, name):
    return json.loads(ask(server, "/upload", content, X_File_Name=quote(name, safe="")).body)["id"]


def run(*words):
    return subprocess.run(
        [sys.executable, "-m", "leastwise", "app", *words], capture_output=True, text=True, timeout=60
    )


def test_it_listens_on_the_loopback_address_alone(server):
    listening = [each.laddr for each in psutil.Process(server.process.pid).net_connections() if each.status == "LISTEN"]
    assert listening == [("127.0.0.1", server.port)]
    assert run("--host", "127.0.0.1").returncode == 2


def test_a_port_in_use_and_missing_data_are_refused_in_the_terminal(server, tmp_path):
    assert "Leave out --port" in run("--port", str(server.port), "--no-browser").stderr
    assert "absent.csv" in run(str(tmp_path / "absent.csv"), "--no-browser").stderr


@pytest.mark.parametrize("host", ["site.invalid:{port}", "127.0.0.1", "localhost:1", "127.0.0.1.site.invalid:{port}"])
def test_another_host_is_refused(server, host):
    for method, path in (("GET", "/"), ("POST", "/start")):
        assert ask(server, path, method=method, Host=host.format(port=server.port)).status == 403


@pytest.mark.parametrize("origin", ["http://site.invalid", "null", "http://127.0.0.1:1", "https://127.0.0.1:{port}"])
def test_another_origin_is_refused_and_gets_no_cors_header(server, origin):
    for method in ("POST", "OPTIONS"):
        reply = ask(server, "/start", method=method, Origin=origin.format(port=server.port))
        assert reply.status == 403
        assert not [name for name in reply.headers if name.lower().startswith("access-control")]


@pytest.mark.parametrize("name", ["127.0.0.1", "localhost"])
def test_its_own_host_and_origin_are_admitted_with_no_cookie(server, name):
    reply = ask(server, "/start", Host=f"{name}:{server.port}", Origin=f"http://{name}:{server.port}")
    assert reply.status == 200
    assert "Set-Cookie" not in reply.headers


@pytest.mark.parametrize("token", [None, "", "wrong", "é"])
def test_all_but_the_static_files_need_the_token(server, token):
    for method, path in [("GET", "/progress"), *(("POST", path) for path in POSTED)]:
        assert ask(server, f"{path}?token={server.token}", method=method, X_Leastwise_Token=token).status == 403
    for path in ("/", "/static/main.js"):
        reply = ask(server, path, method="GET", X_Leastwise_Token=token)
        assert reply.status == 200
        assert server.token.encode() not in reply.body


def test_get_changes_nothing(server):
    assert {ask(server, path, method="GET").status for path in POSTED} == {405}


def test_the_browser_gets_a_key_that_works_once_and_is_not_logged(tmp_path):
    opened = tmp_path / "opened"
    browser = tmp_path / "browser"
    browser.write_text(f'#!/bin/sh\necho "$1" > "{opened}.new" && mv "{opened}.new" "{opened}"\n')
    browser.chmod(0o700)
    with served.serving(browser=True, environment={"BROWSER": str(browser)}) as server:
        for _ in range(600):
            if opened.exists():
                break
            time.sleep(0.05)
        address, _, key = opened.read_text().strip().partition("#")
        assert address == f"{server.origin}/"
        assert key != server.token
        assert ask(server, "/draw", X_Leastwise_Token=key).status == 403
        assert json.loads(ask(server, "/start", X_Leastwise_Token=key).body)["token"] == server.token
        assert ask(server, "/start", X_Leastwise_Token=key).status == 403
        server.process.send_signal(signal.SIGINT)
        assert key not in "".join(server.process.communicate(timeout=30))


def test_the_policy_allows_our_own_scripts_and_styles_alone(server):
    reply = ask(server, "/", method="GET")
    policy = dict(rule.split(" ", 1) for rule in reply.headers["Content-Security-Policy"].split("; "))
    assert policy["script-src"] == policy["style-src"] == policy["connect-src"] == "'self'"
    assert policy["default-src"] == policy["frame-ancestors"] == "'none'"
    assert policy["img-src"] == "'self' data:"


@pytest.mark.parametrize("name", ["../routes.py", "..%2Froutes.py", "../templates/page.html", "%00"])
def test_a_static_name_is_no_path(server, name):
    assert ask(server, f"/static/{name}", method="GET").status == 404


def test_no_text_from_the_browser_becomes_a_path(server, saved):
    private = saved("secret,x\n1,2\n3,5\n4,4\n")
    for identifier in (str(private), str(private.parent), f"{private.parent}/*", f"example:../{private}"):
        assert "no longer open" in part(server, "rows", {"data.id": identifier})["refusal"]["message"]
        assert "refusal" in work(server, "/download", {"data.id": identifier}, name="pasted_file")

    written = private.with_name("written.png")
    unlisted = {
        f"{section}.{name}": str(written) for section in ("data", "model", "plot") for name in ("path", "output")
    }
    assert "<img" in part(server, "plot", SCHOOLS | unlisted | {"model.save": str(written)})["html"]
    assert "refusal" in work(server, "/download", SCHOOLS, name="plot_file", argument=f"png/../{written}")
    assert not written.exists()


def test_no_option_names_a_scheduler(server):
    with socket.create_server(("127.0.0.1", 0)) as listener:
        address = f"tcp://127.0.0.1:{listener.getsockname()[1]}"
        state = {"data.id": upload(server, b"y,x\n1,2\n3,5\n4,4\n", "data.csv"), "model.formula": "y ~ x"}
        assert (
            "3 used"
            in part(server, "estimates", state | {"data.scheduler": address, "model.scheduler": address})["html"]
        )
        listener.setblocking(False)
        with pytest.raises(BlockingIOError):
            listener.accept()


@pytest.mark.parametrize("ending", [signal.SIGINT, signal.SIGTERM, signal.SIGHUP])
def test_an_upload_lies_in_a_private_folder_that_goes_at_the_end(tmp_path, ending):
    with served.serving(environment={"TMPDIR": str(tmp_path)}) as server:
        upload(server, b"y,x\n1,2\n", "../escaped.csv")
        (folder,) = tmp_path.iterdir()
        (copy,) = folder.iterdir()
        assert stat.S_IMODE(folder.stat().st_mode) == 0o700
        assert "escaped" not in copy.name
        assert server.interrupt(ending) == ""
        assert server.process.returncode == 0
    assert list(tmp_path.iterdir()) == []


def test_an_upload_stops_at_500_mb_whether_or_not_it_says_its_size(tmp_path):
    with served.serving(environment={"TMPDIR": str(tmp_path)}) as server:
        declared = ask(server, "/upload", None, Content_Length="500000001")
        streamed = ask(server, "/upload", iter([*[bytes(1_000_000)] * 500, b"1"]))
        for reply in (declared, streamed):
            assert reply.status == 413
            assert b"leastwise app FILE" in reply.body
        assert list(tmp_path.glob("*/*")) == []


def test_other_requests_stop_at_1_mb(server):
    assert ask(server, "/draw", None, Content_Length="1000001").status == 413
    assert ask(server, "/draw", iter([bytes(1_000_000), b"1"])).status == 413


@pytest.mark.parametrize("body", [b"", b"[]", b"\xff", b'{"job": "a", "state": {"a": 1}}', b'{"job": "\xff"}'])
def test_a_malformed_request_is_refused(server, body):
    assert ask(server, "/draw", body).status == 400


@pytest.mark.parametrize(("scenario", "n"), [("heteroskedasticity", "100001"), ("staggered-adoption", "10001")])
def test_a_simulation_stops_at_a_hundred_million_rows(server, scenario, n):
    refusal = part(server, "experiment", {"lab.scenario": scenario, f"lab.{scenario}.n": n})["refusal"]
    assert "100,000,000" in refusal["message"]
    assert refusal["control"] == f"lab.{scenario}.n"
