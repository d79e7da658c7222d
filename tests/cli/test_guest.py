"""evalstore among other programs: pipes, signals, full disks, and a host's global state."""

import os
import signal
import subprocess
import sys

import pytest

from evalstore.cli import commands
from tests.helpers import COMMAND, finish, need, pairs, start, write


def python(script, *arguments):
    return subprocess.run([sys.executable, "-c", script, *arguments], capture_output=True, text=True, check=False)


def test_piped_output_is_utf_8_whatever_the_code_page(store):
    store.ingest(truth=["日本"], prediction=["日本"], name="é")
    done = subprocess.run(
        [*COMMAND, "metrics", "é"], capture_output=True, env=os.environ | {"PYTHONIOENCODING": "cp1252"}
    )
    assert "日本" in done.stdout.decode("utf-8")


def test_on_windows_only_file_arguments_are_patterns(monkeypatch):
    for name in ("b.csv", "a.csv", "run[1].txt"):
        write(name, "")
    monkeypatch.setattr(sys, "platform", "win32")
    assert commands.matching_files(["*.csv", "run[1].*", "-", "x*"]) == ["a.csv", "b.csv", "run[1].txt", "-", "x*"]


@pytest.mark.parametrize("module", ["typer", "duckdb", "evalstore.ingest.load"])
def test_ctrl_c_during_an_import_gets_one_line(module):
    # An extension module reports whatever stopped its start as an ImportError.
    script = f"""
import os, signal, sys, time
class Press:
    def find_spec(self, name, *_):
        if name == {module!r}:
            try:
                os.kill(os.getpid(), {int(signal.SIGINT)}); time.sleep(5)
            except KeyboardInterrupt:
                raise ImportError("initialization failed")
signal.signal(signal.SIGINT, signal.default_int_handler)
sys.meta_path.insert(0, Press())
from evalstore.cli import main
main()
"""
    done = python(script, "ingest", "p.csv")
    assert (done.returncode, done.stderr.count("\n"), done.stderr[:18]) == (2, 1, "error: Interrupted")


@pytest.mark.parametrize("words", [["runs", "--format", "json"], ["--help"]])
def test_output_to_a_full_disk_gets_one_line(words):
    need(sys.platform == "linux", "/dev/full is Linux's")
    with open("/dev/full", "w") as full:  # noqa: PTH123
        done = subprocess.run([*COMMAND, *words], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (done.returncode, done.stderr) == (2, "error: The disk is full. Free some space.\n")


@pytest.mark.parametrize(
    "words", [["ingest", "secret.csv"], ["batch", "secret.csv"], ["runs", "--store", "secret.csv"]]
)
def test_an_unreadable_file_gets_one_line(words):
    write("secret.csv", "truth,prediction\na,a\n").chmod(0)
    prefix = ["setpriv", "--bounding-set=-dac_override,-dac_read_search"] if os.geteuid() == 0 else []
    code, _, err = finish(start(*words, prefix=prefix))
    assert (code, err.count("\n"), "secret.csv" in err, "Permission denied" in err) == (2, 1, True, True), err


@pytest.mark.slow
def test_the_library_loads_no_pandas_and_changes_no_global_state(store):
    store.ingest(name="a", **pairs("aa ba bb"))
    write("b.csv", "truth,prediction\na,a\nb,b\nb,b\n")
    script = """
import gc, logging, signal, sys, warnings, numpy, scipy.special
def state():
    return list(warnings.filters), gc.get_threshold(), signal.getsignal(2), logging.root.handlers[:]
before = state()
from evalstore import Store
store = Store()
store.ingest("b.csv"), store.metrics("b", intervals=True), store.compare("a", "b")
store.history(), store.sql("SELECT 1")
print(state() == before, "pandas" in sys.modules)
"""
    done = python(script)
    assert done.stdout == "True False\n", done.stderr
