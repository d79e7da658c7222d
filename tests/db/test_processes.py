"""Real processes and threads, at once and cut short."""

import os
import resource
import shutil
import signal
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor

import duckdb
import pytest

from evalstore import Store
from tests.helpers import finish, pairs, refused, start, write

pytestmark = pytest.mark.slow
ROWS = 400_000


@pytest.fixture(scope="module")
def large(tmp_path_factory):
    path = tmp_path_factory.mktemp("large") / "large.csv"
    query = f"SELECT md5(i::VARCHAR) AS id, i % 5 AS truth, i % 10 AS prediction FROM range({ROWS}) AS t(i)"
    duckdb.sql(query).write_csv(str(path))
    return path


def assert_whole(store):
    """Every run has all its rows and counts, and no rows or counts lack a run."""
    sizes = {run.id: run.examples for run in store.runs()}
    rows = store.sql("SELECT run_id, count(*) AS n FROM plain_examples GROUP BY ALL")
    counts = store.sql("SELECT run_id, sum(support) AS n FROM class_metrics GROUP BY ALL")
    assert {row.run_id: row.n for row in rows} == {row.run_id: row.n for row in counts} == sizes


@pytest.mark.long
def test_eight_writers_create_a_store_while_a_reader_reports(store):
    writers = [start("ingest", write(f"run{n}.csv", "truth,prediction\n" + "a,a\nb,a\n" * (n + 1))) for n in range(8)]
    while not store.path.exists() or not store.runs():
        assert any(writer.poll() is None for writer in writers)
        time.sleep(0.1)
    for _ in range(3):
        assert all(entry.metrics.metrics.accuracy == 0.5 for entry in store.report(resamples=100).entries)
        assert_whole_now(store)
    assert [finish(writer)[0] for writer in writers] == [0] * 8
    assert sorted((run.name, run.examples) for run in store.runs()) == [(f"run{n}", 2 * n + 2) for n in range(8)]
    assert sorted(run.id for run in store.runs()) == list(range(1, 9))


def assert_whole_now(store):
    query = "SELECT examples, (SELECT count(*) FROM plain_examples e WHERE e.run_id = r.run_id) AS n FROM runs r"
    assert all(row.examples == row.n for row in store.sql(query))


def test_threads_share_one_store(store):
    def work(number):
        return store.metrics(store.ingest(name=f"t{number}", **pairs("aa " * number + "ba"))).metrics.accuracy

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(work, range(4))) == [0, 1 / 2, 2 / 3, 3 / 4]
    assert_whole(store)


def test_waiting_for_the_lock_says_so_and_ends(store):
    store.ingest(name="a", **pairs("aa"))
    with store._database.writing():
        code, out, err = finish(start("runs", "--lock-timeout", 2.5))
    assert (code, out) == (2, "")
    assert "Waiting" in err
    assert "--lock-timeout" in err


def test_another_program_holding_the_file_is_named(store):
    store.ingest(name="a", **pairs("aa"))
    script = "import duckdb, sys; held = duckdb.connect(sys.argv[1]); print(flush=True); input()"
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with subprocess.Popen([sys.executable, "-c", script, store.path], **pipes) as holder:
        holder.stdout.readline()
        with refused("Another program", f"PID {holder.pid}"):
            store.runs()
        holder.communicate(b"\n")
    assert len(store.runs()) == 1


@pytest.mark.parametrize("read_only", [False, True])
def test_a_connection_in_the_same_process_keeps_its_lock(store, read_only):
    store.ingest(name="a", **pairs("aa"))
    (other := Store("other.duckdb")).ingest(name="a", **pairs("aa"))
    with duckdb.connect(store.path, read_only=read_only):
        if read_only:
            assert store.history().series[0].points  # It would keep the spreads that it works out, if it could.
        else:
            with refused("connection in this program"):
                store.runs()
        with refused("connection in this program"):
            store.tag("a", {"k": "v"})
        with refused("overwritten"):
            other.backup(store.path)
        code, _, err = finish(start("tag", "a", "k=v"))
        assert (code, "Another program" in err) == (2, True)
    assert store.tag("a", {"k": "v"}).tags == {"k": "v"}


def test_a_forked_child_can_use_the_store(store):
    store.ingest(name="a", **pairs("aa ba"))
    script = """
import os, evalstore
store = evalstore.Store()
store.metrics("a")
if not os.fork():
    store.ingest(name="child", truth=[1] * 300_000, prediction=[1] * 300_000)
    os._exit(0)  # As multiprocessing does. DuckDB's own clean-up would wait for a thread that the parent kept.
os.wait()
print(store.metrics("child").run.examples)
"""
    assert subprocess.check_output([sys.executable, "-W", "ignore", "-c", script], timeout=120) == b"300000\n"


def wait_for(condition, process):
    while not condition() and process.poll() is None:
        time.sleep(0.002)


@pytest.mark.parametrize("signal_", [signal.SIGKILL, signal.SIGINT])
def test_a_signal_while_storing_leaves_the_run_whole_or_absent(store, large, signal_):
    store.ingest(name="earlier", **pairs("aa ba"))
    size = store.path.stat().st_size
    process = start("ingest", large, env=os.environ | {"TMPDIR": str(store.path.parent)})
    wait_for(lambda: store.path.stat().st_size > size, process)
    process.send_signal(signal_)
    _, _, err = finish(process)
    assert "Traceback" not in err
    assert_whole(store)
    store.ingest(name="later", **pairs("aa"))
    assert [run.name for run in store.runs()] in (["earlier", "later"], ["earlier", "large", "later"])


def test_a_kill_while_the_store_is_created_leaves_none_or_a_whole_one(store, tmp_path):
    process = start("ingest", write("p.csv", "truth,prediction\na,a\n"), env=os.environ | {"TMPDIR": str(tmp_path)})
    wait_for(lambda: any(tmp_path.glob(".evalstore-*")), process)
    process.kill()
    finish(process)
    store.ingest("p.csv")
    assert_whole(store)


@pytest.mark.parametrize("command", ["ingest", "export", "backup", "compact"])
def test_a_full_disk_loses_nothing(store, large, command):
    store.ingest(large, name="earlier")
    write("out.csv", "as it was")
    room = store.path.stat().st_size + 2**19 if command == "ingest" else 2**20

    def fill_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (room, room))

    words = {"ingest": [large, "--keep", "id"], "export": ["earlier", "out.csv"], "backup": ["out.csv"], "compact": []}
    code, _, err = finish(start(command, *words[command], preexec_fn=fill_disk))
    assert (code, "disk is full" in err) == (2, True), err
    assert [run.name for run in store.runs()] == ["earlier"]
    assert_whole(store)
    assert (store.path.parent / "out.csv").read_text() == "as it was"
    assert not list(store.path.parent.glob(".evalstore-*"))


def test_a_read_only_store_can_be_read(store, tmp_path):
    store.ingest(name="a", **pairs("aa ba"))
    (folder := tmp_path / "archive").mkdir()
    shutil.copy(store.path, folder)
    (folder / store.path.name).chmod(0o444)
    folder.chmod(0o555)
    # Root may write anywhere, unless it gives up the capability to.
    prefix = ["setpriv", "--bounding-set=-dac_override"] if os.geteuid() == 0 else []

    def run(*words):
        return finish(start(*words, "--store", folder / store.path.name, prefix=prefix))

    assert run("sql", "select accuracy from run_metrics", "--format", "csv")[:2] == (0, "accuracy\n0.5\n")
    code, _, err = run("check", "a", "--min", "accuracy=0.5")
    assert (code, "not recorded" in err) == (0, True)
    code, _, err = run("tag", "a", "k=v")
    assert (code, "read-only" in err) == (2, True)
    assert [path.name for path in folder.iterdir()] == [store.path.name]
