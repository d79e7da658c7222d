import gzip
import json
import shutil
from pathlib import Path

import pytest

from evalstore import Store
from evalstore.db import tables
from evalstore.exchange import bundles
from evalstore.exchange.remote import Remote
from tests.db import frozen as old_stores
from tests.db import released
from tests.db.test_upgrade import differences
from tests.exchange import frozen
from tests.helpers import cli, close, pairs, refused, write


def names(store):
    return sorted(run.name for run in store.runs())


def is_empty(moved):
    return not (moved.runs or moved.truth_versions or moved.changes or moved.errors)


@pytest.mark.slow
@pytest.mark.parametrize("version", range(1, bundles.FORMAT + 1))
def test_a_remote_of_every_format_gives_the_answers_that_it_gave(new_store, version):
    shutil.unpack_archive(frozen.FOLDER / f"{version}.tar.xz", "old", filter="data")
    first, second = new_store(), new_store()
    assert first.pull("old").errors == ()
    assert is_empty(first.pull("old"))
    assert is_empty(first.push("old", dry_run=True))
    # A second journey shows that today's code writes all that it reads.
    first.push("new")
    assert second.pull("new").errors == ()
    assert differences(json.loads((frozen.FOLDER / f"{version}.json").read_text()), frozen.answers(second)) == []
    assert differences(first.runs().to_dict(), second.runs().to_dict()) == []


def test_every_table_of_a_run_travels_or_is_known_not_to():
    as_changes = {"runs", "predictions", "checks", "acceptances", "tag_changes"}
    caches = {"spreads", "profiles", "shared_values", "joint_runs", "joint_cells"}
    assert {table.name for table in tables.PER_RUN} - bundles.OWN_TABLES.keys() == as_changes | caches


@pytest.mark.long
def test_a_pulled_run_is_whole_and_pairs_with_a_local_one(new_store, remote):
    ours, theirs = new_store(), new_store()
    rows = 'id,epoch,truth,prediction,p,cost,text\n1,1,1,1,0.9,2,it\'s\n1,2,1,0,0.3,,"a,b"\n2,1,0,,0.1,4,日本\n'
    options = {"repeat": "epoch", "score": "p", "measure": "cost", "keep": "text"}
    sent = theirs.ingest(write("a.csv", rows), tag={"lr": "1e-3"}, at="2026-03-01T01:02:03.456789", **options)
    ours.ingest(write("b.csv", rows.replace("1,0,0.3", "1,1,0.8")), **options)
    assert [run.uuid for run in theirs.push(remote, dry_run=True).runs] == [sent.uuid]
    assert not Remote(remote).keys()
    theirs.push(remote)
    assert [run.id for run in ours.pull(remote, dry_run=True).runs] == [None]
    assert names(ours) == ["b"]
    (arrived,) = ours.pull(remote).runs
    here, there = (store.metrics("a").to_dict() for store in (ours, theirs))
    assert (here["run"].pop("id"), there["run"].pop("id")) == (arrived.id, sent.id)
    assert differences(there, here) == [("/run/pulled", False, True)]
    assert sent.warnings
    (compared,) = ours.compare("a", "b").comparisons
    assert (compared.paired, compared.fixed) == (True, 1)
    assert is_empty(theirs.push(remote))
    assert is_empty(ours.pull(remote))


def test_a_pull_with_nothing_new_reads_no_bundle(new_store, monkeypatch):
    store = new_store()
    store.tag(store.ingest(name="a", **pairs("aa")), {"x": "1"})
    store.ingest(name="gone", **pairs("ab"))
    store.push("shelf")
    store.delete("gone")
    monkeypatch.delattr(Remote, "manifest")
    monkeypatch.delattr(Remote, "download")
    assert is_empty(store.pull("shelf"))


@pytest.mark.slow
def test_only_what_is_chosen_moves(new_store):
    sender, receiver = new_store(), new_store()
    for name in ("one", "two", "unused"):
        sender.truth(name, id=[1], truth=["a"])
    for name, experiment in (("a", "one"), ("b", "one"), ("c", "two")):
        sender.ingest(name=name, experiment=experiment, test_set=experiment, id=[1], prediction=["a"])
    moved = sender.push("shelf", "a")
    assert ([run.name for run in moved.runs], [it.test_set for it in moved.truth_versions]) == (["a"], ["one"])
    assert [run.name for run in sender.push("shelf", experiment="two").runs] == ["c"]
    assert [it.test_set for it in sender.push("shelf").truth_versions] == ["unused"]
    receiver.pull("shelf", experiment="two")
    assert (names(receiver), [it.name for it in receiver.truth()]) == (["c"], ["two"])
    assert "It has 'one'." in receiver.pull("shelf", experiment="onn").notes[0]
    with refused("no experiment 'three'"):
        sender.push("shelf", experiment="three")


@pytest.mark.slow
def test_what_was_deleted_stays_away(new_store):
    first, second = new_store(), new_store()
    first.truth("t", id=[1], truth=["a"])
    first.ingest(name="a", test_set="t", id=[1], prediction=["a"])
    first.push("shelf")
    second.pull("shelf")
    second.delete("a")
    second.truth("t", delete=True)
    first.tag("a", {"x": "1"})
    first.truth("t", id=[2], truth=["b"], classes="b")
    first.push("shelf")
    assert is_empty(second.pull("shelf"))
    assert is_empty(second.pull(first.path))
    first.ingest(name="b", test_set="t", id=[1, 2], prediction=["a", "a"])
    second.pull(first.path)
    assert (names(second), second.metrics("b").metrics.accuracy) == (["b"], 1 / 2)


def test_a_check_finds_its_baseline_whenever_that_arrives(new_store):
    sender, receiver = new_store(), new_store()
    old = sender.ingest(name="m", at="2026-03-01", **pairs("aa bb " * 20))
    new = sender.ingest(name="m", at="2026-03-02", **pairs("ab bb " * 20))
    assert not sender.check(new, baseline=old)
    for run in (new, old):
        sender.push("shelf", run)
        receiver.pull("shelf")
        (series,) = receiver.history().series
        assert series.points[-1].passed is False
    assert [check.baseline_id for check in series.checks] == [series.points[0].run.id]


@pytest.mark.long
@pytest.mark.parametrize("task", old_stores.RUNS)
def test_every_task_travels_on_a_test_set_without_ids(new_store, task):
    sender, receiver, data = new_store(), new_store(), dict(old_stores.RUNS[task][0])
    sender.truth("t", task=task, truth=data.pop("truth"), slice={"part": list("ppqq")})
    sender.ingest(name="m", test_set="t", **data)
    assert receiver.pull(sender.path).errors == ()
    assert differences(*(store.metrics("m", by="part").to_dict() for store in (sender, receiver))) == [
        ("/run/pulled", False, True)
    ]


@pytest.mark.long
def test_a_run_that_waits_for_its_truth_and_a_partial_one_travel(new_store):
    sender, receiver = new_store(), new_store()
    sender.ingest(name="waiting", test_set="late", partial=True, id=[1, 2], prediction=["a", "b"])
    gold = write("gold.csv", "id,truth\n1,a\n")
    sender.ingest(write("own.csv", "id,prediction\n1,a\n2,b\n"), truth_file=gold, partial=True)
    receiver.pull(sender.path)
    receiver.truth("late", id=[1, 2], truth=["a", "a"])
    receiver.truth("adopted", adopt="own")
    receiver.truth("adopted", id=[2], truth=["b"], classes="b")
    assert sender.pull(receiver.path).errors == ()
    assert [sender.metrics(name).metrics.accuracy for name in ("waiting", "own")] == [1 / 2, 1]


@pytest.mark.slow
def test_a_store_in_an_older_format_is_merged_and_left_as_it_is(store):
    old = write("old/store.duckdb", content := gzip.decompress((old_stores.FOLDER / "0001.duckdb.gz").read_bytes()))
    assert len(store.pull(old, dry_run=True).runs) == 10
    assert not store.path.exists()
    assert store.pull(old).errors == ()
    assert (old.read_bytes(), list(old.parent.glob("*.bak"))) == (content, [])
    expected = old_stores.stored_answers("0001")
    exact = {key: value for key, value in expected.items() if not key.endswith(" low")}
    assert {key: value for key, value in old_stores.answers(store).items() if key in exact} == close(exact)
    # Upgraded on its own, it gives its runs the same UUIDs.
    assert is_empty(Store(old).pull(store.path))


@pytest.mark.slow
def test_a_released_store_arrives_with_its_spark_run_and_its_batch_goes_on(store):
    assert store.pull(released.thaw("released.duckdb")).errors == ()
    (expected,) = (it for it in released.expected()["runs"].values() if it["run"]["name"] == "spark")
    assert store.metrics("spark", by="part").slices[0].metrics.accuracy == expected["slices"][0]["metrics"]["accuracy"]
    result = store.batch(released.nightly_files())
    assert ([file.action for file in result.files], result.passed) == (["unchanged"] * 3, False)


def test_places_that_are_no_remote(new_store):
    store = new_store()
    for place, words in (("missing", "no remote or store at missing"), (store.path, "being pulled into")):
        with refused(words):
            store.pull(place)
    for content in ("text", ""):
        message = cli("pull", write("notes.txt", content)).stderr
        assert ("not an evalstore store" in message, "--store" in message) == (True, False)
    with refused("is a file"):
        store.push("notes.txt")
    with refused("Can't open nosuch://***@place/x?***"):
        store.push("nosuch://me:hunter2@place/x?sig=secret")
    Path("empty").mkdir()
    assert "Nothing has been pushed" in cli("pull", "empty").stderr
