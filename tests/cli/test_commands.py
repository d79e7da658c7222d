import csv
import io
import json
import os
import pty
import subprocess
import sys

import pytest
from rich.text import Text

import evalstore
from evalstore import Store
from evalstore.cli.commands import app
from tests.helpers import COMMAND, cli, finish, pairs, start, write

NAMES = [command.name for command in app.registered_commands]
READING = ["runs", "metrics a", "compare a b", "report", "history", "check b --baseline a", "thresholds a"]


@pytest.fixture(scope="module")
def two_runs(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("two") / "store.duckdb")
    for name, score in (("a", [0.9, 0.2, 0.6, 0.7]), ("b", [0.9, 0.2, 0.6, 0.1])):
        store.ingest(truth=[1, 0, 1, 0], score=score, name=name)
    return store.path


@pytest.mark.xdist_group("two runs")
@pytest.mark.parametrize(
    "words", [*map(str.split, READING), ["sql", "FROM class_metrics SELECT label, f1"]], ids=lambda words: words[0]
)
def test_each_format(two_runs, words):
    results = {
        form: cli("--store", two_runs, *words, "--format", form) for form in ("table", "json", "csv", "markdown")
    }
    assert {result.exit_code for result in results.values()} == {0}
    assert json.loads(results["json"].stdout, parse_constant=pytest.fail)
    header, *rows = csv.reader(io.StringIO(results["csv"].stdout))
    assert {len(row) for row in rows} == {len(header)}
    assert "| --- |" in results["markdown"].stdout or "| ---: |" in results["markdown"].stdout
    # Sentences are wrapped for a terminal only, so that a log can be searched for them.
    on_terminal = cli("--store", two_runs, *words, env={"TTY_COMPATIBLE": "1", "TERM": "xterm"}).stdout
    assert Text.from_ansi(on_terminal).plain.split() == results["table"].stdout.split()
    assert 0 < max(map(len, Text.from_ansi(on_terminal).plain.splitlines())) <= 80


@pytest.mark.parametrize("name", NAMES)
def test_each_command_has_examples_and_a_method(name):
    assert f"  evalstore {name}" in cli(name, "--help").stdout
    assert name == "demo" or callable(getattr(Store, name.replace("-", "_")))


def test_help_and_version_load_no_database():
    done = subprocess.run(
        [sys.executable, "-X", "importtime", *COMMAND[1:], "--help"], capture_output=True, text=True, check=True
    )
    assert ("typer" in done.stderr, "duckdb" in done.stderr, "sqlalchemy" in done.stderr) == (True, False, False)
    assert cli("--version").stdout == f"evalstore {evalstore.__version__}\n"


@pytest.mark.slow
def test_standard_input_and_the_store_from_the_environment():
    process = start(
        "ingest", "-", "--name", "piped", stdin=subprocess.PIPE, env=os.environ | {"EVALSTORE_STORE": "other.duckdb"}
    )
    code, _, err = finish(process, "truth;prediction\r\na;a\r\nb;a\r\n")
    assert (code, err, Store("other.duckdb").metrics("piped").metrics.accuracy) == (0, "", 0.5)


def test_an_error_is_one_message_and_exit_2():
    code, out, err = finish(start("ingest", write("p.csv", "a,b\n1,2\n")))
    assert (code, out, err.count("\n"), "--truth" in err) == (2, "", 1, True)


@pytest.mark.slow
def test_a_slow_load_shows_progress_on_a_terminal():
    ours, theirs = pty.openpty()
    command = [*COMMAND, "ingest", "-", "--name", "slow"]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": theirs}
    with subprocess.Popen(command, env=os.environ | {"TERM": "xterm"}, **pipes) as process:
        os.close(theirs)
        shown = b""
        while b"Reading slow" not in shown:
            shown += os.read(ours, 1000)
        assert b"Stored slow" in process.communicate(b"truth,prediction\na,a\n")[0]
    os.close(ours)


def test_users_text_is_inert_in_every_format(store):
    labels = ["=1+1", "a|b", "[red]x[/red]", "\x1b[2J", "<b>*x*</b>", "-1"]
    store.ingest(truth=labels, prediction=labels, name="r")
    shown = {form: cli("metrics", "r", "--format", form).stdout for form in ("table", "csv", "markdown")}
    assert not any("\x1b" in text for text in shown.values())
    assert {"'=1+1", "-1"} <= {row[0] for row in csv.reader(io.StringIO(shown["csv"]))}
    assert "[red]x[/red]" in shown["table"]
    assert r"| a\|b |" in shown["markdown"]
    assert r"&lt;b&gt;\*x\*&lt;/b&gt;" in shown["markdown"]


def test_an_imperfect_score_never_shows_as_perfect(store):
    store.ingest(name="r", count=[10**7, 1, 10**7], **pairs("aa ab bb"))
    assert ["accuracy", "0.99999995"] in [line.split() for line in cli("metrics", "r").stdout.splitlines()]


def test_the_demo_leaves_other_files_alone():
    report = write("mine/report.html", "mine")
    assert (cli("demo", "mine").exit_code, report.read_text()) == (2, "mine")


@pytest.mark.long
def test_the_demo(tmp_path):
    assert cli("demo").exit_code == 0
    assert "Reliability" in (tmp_path / "evalstore-demo/report.html").read_text()
    index = (tmp_path / "evalstore-demo/site/index.html").read_text()
    assert ("simulated" in index, "recall[fraud] fell" in index) == (True, True)
