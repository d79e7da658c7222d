import json
import shutil
from pathlib import Path

import duckdb
import pytest

from evalstore import Store
from evalstore.db.info import derived_uuid
from evalstore.exchange import bundles
from tests.helpers import cli, pairs


@pytest.fixture(scope="module")
def shelf(tmp_path_factory):
    folder = tmp_path_factory.mktemp("shelf")
    store = Store(folder / "store.duckdb")
    runs = [store.ingest(name=name, **pairs("aa ab bb")) for name in ("bad", "good")]
    store.tag("bad", {"x": "1"})
    store.push(folder / "shelf")
    return folder / "shelf", runs[0].uuid


def rewrite(folder, change):
    """Change a manifest, and give it the checksum that goes with that."""
    document = json.loads((folder / "manifest.json").read_text())
    change(document)
    (folder / "manifest.json").write_bytes(bundles.signed(document))


def swap(folder, table, write):
    write(draft := folder / "draft")
    file = bundles.File.of(draft)
    draft.replace(folder / file.name(table))
    rewrite(folder, lambda it: it["files"].update({table: {"sha256": file.sha256, "bytes": file.bytes}}))


def edit(path, change):
    path.write_bytes(change(path.read_bytes()))


def layout(**fields):
    return lambda it: it["run"].update(layout=json.dumps(json.loads(it["run"]["layout"]) | fields))


DAMAGE = {
    "cut file": (lambda at: edit(next(at.glob("confusion*")), lambda data: data[:-9]), "match its checksum"),
    "lost file": (lambda at: next(at.glob("classes*")).unlink(), "is missing"),
    "cut manifest": (lambda at: edit(at / "manifest.json", lambda data: data[:99]), "can't be read"),
    "edited manifest": (lambda at: edit(at / "manifest.json", lambda data: data.replace(b'"bad', b'"bat')), "checksum"),
    "newer": (lambda at: rewrite(at, lambda it: it.update(format=bundles.FORMAT + 1)), "newer evalstore"),
    "new task": (lambda at: rewrite(at, lambda it: it["run"].update(task="boxes")), "Upgrade"),
    "path": (lambda at: rewrite(at, lambda it: it["files"].update({"../x": it["files"]["slices"]})), "not that of"),
    "other uuid": (lambda at: rewrite(at, lambda it: it.update(uuid=derived_uuid())), "not that of"),
    "text for a number": (lambda at: rewrite(at, layout(score_codes=["1); select 1"])), "can't be read"),
    "no examples": (lambda at: rewrite(at, lambda it: it["files"].pop("plain_examples")), "no file of examples"),
    "wrong count": (lambda at: rewrite(at, lambda it: it["run"].update(examples=4)), "disagree"),
    "no parquet": (lambda at: swap(at, "confusion", lambda path: path.write_text("text" * 9)), "can't be read"),
    "other columns": (
        lambda at: swap(at, "confusion", lambda path: duckdb.connect().sql("select 1 as x").write_parquet(str(path))),
        "can't be read",
    ),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_bad_bundle_is_named_and_the_rest_arrive(shelf, new_store, damage):
    (original, uuid), (spoil, words), store = shelf, DAMAGE[damage], new_store()
    spoil(Path(shutil.copytree(original, "shelf"), "runs", uuid))
    shown = cli("pull", "shelf", "--store", store.path)
    (error,) = shown.stderr.splitlines()
    assert (shown.exit_code, f"runs/{uuid}" in error, words in error) == (2, True, True), error
    assert store.sql("select name, (select count(*) from plain_examples) as n from runs") == [{"name": "good", "n": 3}]


@pytest.mark.slow
def test_what_rests_on_a_damaged_truth_waits_until_it_is_mended(new_store):
    sender, receiver = new_store(), new_store()
    sender.truth("t", id=[1], truth=["a"])
    sender.truth("t", id=[2], truth=["b"], classes="b")
    sender.ingest(name="on t", test_set="t", id=[1, 2], prediction=["a", "a"])
    sender.ingest(name="own", **pairs("aa"))
    folder = Path("shelf/truth", sender.push("shelf").truth_versions[0].uuid)
    next(folder.glob("*.parquet")).write_text("")
    moved = receiver.pull("shelf")
    assert ([run.name for run in moved.runs], len(moved.errors), receiver.truth()) == (["own"], 3, ())
    shutil.rmtree(folder)
    sender.push("shelf")
    assert receiver.pull("shelf").errors == ()
    assert receiver.metrics("on t").metrics.accuracy == 1 / 2
