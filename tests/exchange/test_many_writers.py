"""Eight writers at once, and kills, on a folder and on S3."""

import multiprocessing
import os
import shutil
import signal
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import fsspec
import pytest

from evalstore import Store
from evalstore.exchange.remote import Remote
from tests.helpers import cli, pairs, refused

pytestmark = pytest.mark.slow


@pytest.mark.long
def test_eight_writers_need_no_lock(new_store, remote):
    """Each has a run of its own, and all race to write one that they share."""
    first, reader = new_store(), new_store()
    first.ingest(name="common", **pairs("aa ab"))
    stores = [Store(shutil.copy(first.path, f"writer{number}.duckdb")) for number in range(8)]
    for number, store in enumerate(stores):
        store.ingest(name=f"run{number}", **pairs("aa " * number + "ab"))
    with ThreadPoolExecutor(8) as pool:
        pushes = [pool.submit(store.push, remote) for store in stores]
    assert all(push.result().runs for push in pushes)
    assert reader.pull(remote).errors == ()
    found = {run.name: run.metrics.accuracy for run in reader.runs()}
    assert found == {"common": 1 / 2} | {f"run{number}": number / (number + 1) for number in range(8)}


def killed(verb, path, remote, after):
    """Die without warning: in a push once `after` files are written, in a pull inside its second transaction."""
    from evalstore.exchange import pull

    def deadly(function):
        def call(*arguments):
            nonlocal after
            result = function(*arguments)
            if not (after := after - 1):
                os.kill(os.getpid(), signal.SIGKILL)
            return result

        return call

    if verb == "push":
        opened = Remote(remote)
        opened._files.put_file = deadly(opened._files.put_file)
        Remote.__init__ = lambda self, url: vars(self).update(vars(opened))
        Remote.each = lambda self, work, items, *_, **__: list(map(work, items))
    else:
        pull._RUNS_AT_ONCE, pull.unpack = 1, deadly(pull.unpack)
    getattr(Store(path), verb)(remote)


@pytest.mark.skipif(not hasattr(signal, "SIGKILL"), reason="needs SIGKILL")
def test_a_killed_push_or_pull_leaves_whole_runs_and_can_be_repeated(new_store, remote):
    def kill(*arguments):
        process = multiprocessing.get_context("spawn").Process(target=killed, args=arguments)
        process.start()
        process.join()
        assert process.exitcode == -signal.SIGKILL

    sender, receiver = new_store(), new_store()
    for name in "abc":
        sender.ingest(name=name, **pairs("aa ab"))
    sender.push("whole", "a")
    files = len([*Path("whole").rglob("*.*")])
    kill("push", sender.path, remote, 2 * files - 1)  # All of the second run but its manifest.
    waiting = receiver.pull(remote, dry_run=True)
    assert ([run.name for run in waiting.runs], waiting.errors) == (["a"], ())
    assert [run.name for run in sender.push(remote).runs] == ["b", "c"]
    kill("pull", receiver.path, remote, 2)
    assert [run.name for run in receiver.pull(remote).runs] == ["b", "c"]
    assert receiver.sql("select count(*) as n from plain_examples")[0].n == 6


def test_a_bucket_is_never_created_and_credentials_are_never_kept(new_store, bucket):
    store = new_store()
    store.ingest(name="a", **pairs("aa"))
    for call in (store.push, store.pull):
        with refused("s3://no-such-bucket/x"):
            call("s3://no-such-bucket/x")
    shown = cli("push", bucket, "--store", store.path, "--format", "json").output
    files = fsspec.filesystem("s3", skip_instance_cache=True)
    kept = b"".join([shown.encode(), store.path.read_bytes(), *map(files.cat_file, files.find(bucket))])
    assert (b'"uuid"' in kept, b"dummy-" in kept) == (True, False)
