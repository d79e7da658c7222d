"""Alerts, as a server on loopback gets them."""

import logging
import shutil
from pathlib import Path

import pytest

from evalstore import Store
from tests.batch.nights import Clock, deliver, inbox
from tests.helpers import cli, write

pytestmark = pytest.mark.slow

JOB = """
[[job]]
experiment = "x"
files = "in/{name}/{date}.csv"
[job.check]
min = { accuracy = 0.9 }
"""
FAILING, RECOVERED = "x/prod is failing (limit) since 2 March 2026", "x/prod has recovered"


@pytest.fixture
def server():
    with inbox() as server:
        yield server


def titles(server):
    return [message["title"] for message in server.messages]


@pytest.mark.long
def test_a_job_that_starts_on_an_empty_disk_tells_each_change_once(server, monkeypatch, tmp_path):
    clock = Clock(monkeypatch)
    for clock.day, missed in enumerate([10, 90, 90, 10, 10], 1):
        write("nightly.toml", f'remote = "{tmp_path / "remote"}"\nnotify = "{server.url}"' + JOB)
        deliver("prod", clock.day, missed=missed)
        assert Store("runner/store.duckdb").batch("nightly.toml").errors == ()
        shutil.rmtree("runner")
        shutil.rmtree("in")
    assert titles(server) == [FAILING, RECOVERED]
    assert "accuracy is 0.7500" in server.messages[0]["message"]


def test_a_failed_delivery_is_tried_again_and_only_where_it_failed(server, store):
    with inbox() as broken:
        config = write("nightly.toml", f'notify = ["{server.url}", "{broken.url}"]' + JOB)
        deliver("prod", 2, missed=90)
        broken.status = 500
        (error,) = store.batch(config).errors
        assert "URL 2 didn't take the alert" in error
        broken.status = 200
        assert store.batch(config).errors == store.batch(config).errors == ()
        assert titles(server) == titles(broken) == [FAILING]


def test_no_secret_is_stored_logged_or_shown(server, store, monkeypatch, caplog):
    caplog.set_level(logging.DEBUG)
    monkeypatch.setenv("HOOK", "from-the-environment")
    urls = [f"{server.url}/${{HOOK}}", f"{server.url}/typed-in", "nonsense://typed-in", f"{server.url}/${{ABSENT}}"]
    write("nightly.toml", f'site = "site"\nremote = "remote"\nnotify = {urls}' + JOB)
    deliver("prod", 2, missed=90)
    rehearsal, done = cli("batch", "nightly.toml", "--dry-run"), cli("batch", "nightly.toml")
    assert [message["path"] for message in server.messages] == ["/from-the-environment", "/typed-in"]
    for result in (rehearsal, done):
        words = " ".join(result.output.split())
        assert (result.exit_code, "URL 3 can't be used" in words, "has no ABSENT" in words) == (2, True, True)
    written = b"".join(path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".toml")
    for secret in ("from-the-environment", "typed-in"):
        assert secret not in rehearsal.output + done.output + caplog.text
        assert secret.encode() not in written


def test_a_message_quotes_no_file_and_mentions_nobody(server, store):
    config = write("nightly.toml", f'notify = "{server.url}"' + JOB.replace("accuracy", '"recall[@here]"'))
    deliver("prod", 1, "id,truth,prediction\n1,@here,b\n2,b,b\n")
    deliver("shadow", 1, "id,truth,prediction\n1,a,a\nmy private words,a,a,a\n")
    assert "my private words" in " ".join(store.batch(config).errors)
    told = " ".join(message["title"] + message["message"] for message in server.messages)
    assert len(server.messages) == 2
    assert ("here" in told, "@here" in told, "private" in told) == (True, False, False)
