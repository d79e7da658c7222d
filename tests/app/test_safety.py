"""Who may ask the app, and what it refuses whoever asks."""

import json
import socket
import subprocess
import sys
import threading
import webbrowser
from pathlib import Path
from urllib.parse import urlsplit

import pytest

from evalstore import Store
from tests.app.helpers import Client
from tests.helpers import refused, start, write


@pytest.mark.parametrize("path", ["/", "/runs.csv", "/media?path=0000.png", "/progress", "/nowhere", "/?token=é"])
def test_nothing_is_served_without_the_token(shared, path):
    name = shared.cookie.partition("=")[0]
    for cookie in ("", f"{name}=", f"{name}=wrong"):
        answer = shared.send("GET", path.replace("é", "%C3%A9"), Cookie=cookie)
        assert (answer.status, "set-cookie" in answer.headers, "pets" in answer.text) == (403, False, False)


def test_a_browser_trades_the_token_for_a_cookie(shared):
    answer = shared.send("GET", f"/runs?sort=lr&{urlsplit(shared.url).query}", Cookie="", Sec_Fetch_Mode="navigate")
    assert answer.headers["location"] == f"http://{shared.host}/runs?sort=lr"
    assert "HttpOnly" in answer.headers["set-cookie"]
    token = shared.url.partition("=")[2]
    assert token not in shared.get("/runs", token=token).body.decode()


@pytest.mark.parametrize(
    ("host", "status"),
    [
        ("localhost:9000", 200),
        ("[::1]:22", 200),
        ("127.0.0.1", 200),
        ("example.org", 403),
        ("localhost.example.org:1", 403),
        ("example.org@localhost", 403),
        ("[", 403),
    ],
)
def test_a_forwarded_port_works_and_another_name_does_not(shared, host, status):
    assert shared.send("GET", f"/test-sets?{urlsplit(shared.url).query}", Host=host).status == status


def test_a_change_must_come_from_the_app_s_own_page(pets, serve):
    client, form = serve(), "run=%401&tag=a%3Db"
    for origin in ({}, {"Origin": "null"}, {"Origin": "http://127.0.0.1:1"}, {"Origin": "http://example.org"}):
        assert client.send("POST", "/runs", form, **origin).status == 403
    assert "a" not in pets.runs()[-3].tags
    assert client.post("/runs", run="@1", tag="a=b").status == 200
    assert pets.metrics(1).run.tags["a"] == "b"


def test_every_answer_has_a_policy_that_runs_only_its_own_script(shared):
    for path in ("/", "/nowhere", "/media?path=0000.png", "/runs.csv"):
        policy = shared.get(path).headers["content-security-policy"]
        assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy
        assert "unsafe" not in policy.replace("style-src-attr 'unsafe-inline'", "")
    assert len({shared.get("/").headers["content-security-policy"] for _ in range(2)}) == 2


def test_no_file_outside_the_media_folder_is_served(serve, tmp_path):
    secret, inside = write(tmp_path / "media-secret.png", "secret"), write(tmp_path / "media/deep/a b.PNG", "picture")
    write("media/notes.txt", "secret")
    Path("media/link.png").symlink_to(secret)
    Path("media/up").symlink_to(tmp_path)
    Path("media/loop.png").symlink_to("loop.png")
    client = serve(media="media")
    for path in ("deep/a b.PNG", inside):
        answer = client.get("/media", path=path)
        assert (answer.body, answer.headers["content-type"]) == (b"picture", "image/png")
    outside = ("../media-secret.png", secret, "link.png", "up/media-secret.png", "deep/../../media-secret.png")
    for path in (*outside, "notes.txt", "loop.png", "a\0.png", "x" * 5000 + ".png", ""):
        assert client.get("/media", path=path).status == 404
    assert serve().get("/media", path=inside).status == 404


def test_an_address_can_name_no_file_to_read_or_write(shared):
    for path in ("/report", "/examples", "/runs"):
        assert shared.get(path, run="@2", output="out.csv", export="out.csv", costs="missing.csv").status == 200
    assert not Path("out.csv").exists()


def test_read_only_changes_no_byte(pets, serve):
    pets.ingest(truth=[0, 1] * 20, score=[0.2, 0.7] * 20, name="fresh")
    before, client = pets.path.read_bytes(), serve(read_only=True)
    for path in (
        "/",
        "/report?run=@7&metric=recall_at_precision_90",
        "/history?name=fresh",
        "/monitoring",
        "/reviews?run=@7",
    ):
        assert 'method="post"' not in client.get(path).html
    for path in ("/runs", "/monitoring", "/reviews"):
        assert client.post(path, run="@6", tag="a=b", note="fine", kind="suspects", reviewer="a").status == 403
    assert (pets.path.read_bytes() == before, Path(f"{pets.path}.reviews").exists()) == (True, False)
    pets.tag("good", "still=mine")


def test_no_lock_is_held_between_requests_and_a_new_run_appears(store, serve):
    client = serve()
    assert "evalstore ingest predictions.csv" in client.get("/").text
    for path in ("/runs", "/monitoring", "/reviews", "/test-sets"):
        assert client.get(path).status == 200
    assert not store.path.exists()
    for name in ("first", "second"):
        Store(store.path, lock_timeout=0).ingest(truth=["a"], prediction=["a"], name=name)
        assert name in client.get("/runs").text


def test_the_browser_s_command_line_gets_a_token_that_works_once(store, monkeypatch):
    opened, asked = threading.Event(), []
    monkeypatch.setattr(webbrowser, "open", lambda url: (asked.append(url), opened.set()))
    with store.serve(port=0) as serving:
        assert opened.wait(10) and asked != [serving.url] and urlsplit(serving.url).hostname == "127.0.0.1"
        client = Client(asked[0])
        assert client.get("/").status == 200
        assert client.send("GET", "/?" + urlsplit(asked[0]).query, Cookie="").status == 403


def test_bad_options_are_named(store):
    with socket.create_server(("127.0.0.1", 0)) as taken, refused("Can't listen", "in use", "--port"):
        store.serve(port=taken.getsockname()[1], no_open=True)
    with refused("--media needs a folder"):
        store.serve(media="nowhere")
    with refused("notes.txt"):
        Store(write("notes.txt", "no store")).serve(port=0, no_open=True)


@pytest.mark.slow
def test_the_command_prints_one_line_of_json_and_ends_on_ctrl_c():
    process = start("serve", "--port", "0", "--no-open", "--format", "json")
    (url,) = json.loads(process.stdout.readline()).values()
    assert Client(url).get("/").status == 200
    process.send_signal(2)
    assert (*process.communicate(timeout=30), process.returncode) == ("", "", 0)


def test_nothing_else_loads_the_server():
    script = "import sys, evalstore.cli.commands, evalstore.public; print({'starlette', 'uvicorn'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"
