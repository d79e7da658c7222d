"""A team's store and remote as release 0.2.0 wrote them, with what that release said of them. The data is simulated.

Run this file with that release installed to freeze them again.
"""

import contextlib
import csv
import gzip
import json
import shutil
import tempfile
from pathlib import Path

import numpy as np

from evalstore import Store

FOLDER = Path(__file__).with_name("stores") / "released"
ARCHIVE, ANSWERS = FOLDER / "0.2.0.tar.xz", FOLDER / "0.2.0.json.gz"
CLASSES = np.array(["billing", "fraud", "login"])
BATCH = """[[job]]
experiment = "prod"
files = "in/{name}/{date}.csv"
truth_file = "labels/{date}.csv"
test_set = "live"
partial = true
[job.check]
baseline = "last-pass"
"""


def thaw():
    """Into the working folder: `evalstore.duckdb`, `remote`, and the files that they were made from."""
    shutil.unpack_archive(ARCHIVE, ".", filter="data")
    return Store("evalstore.duckdb")


def expected():
    return json.loads(gzip.decompress(ANSWERS.read_bytes()))


def answers(store):
    """Runs go by their UUIDs, since a store that pulls them numbers them in its own way."""
    found = {"runs": {}, "test_sets": {}}
    for run in store.runs():
        entry = found["runs"][run.uuid] = {"name": run.name, "examples": run.examples, "pending": run.pending}
        if run.examples:
            result = store.metrics(run.id).to_dict()
            # A run with pending examples may be estimated as a whole. Its labelled rows stay as they were.
            entry["metrics"] = result.get("labelled_metrics") or result["metrics"]
            store.export(run.id, "rows.csv")
            with Path("rows.csv").open(newline="") as file:
                entry["rows"] = [row for row in csv.DictReader(file) if row["truth"]]
    for name in ("tickets", "live", "padded"):
        versions = store.truth(name).to_dict()["versions"]
        found["test_sets"][name] = sorted(version["uuid"] for version in versions)
    first = "SELECT uuid, {} FROM {} JOIN runs USING (run_id) ORDER BY {}"
    for table, columns, order in (
        ("checks", "passed, settings, rules", "checked_at"),
        ("acceptances", "note", "accepted_at"),
    ):
        found[table] = store.sql(first.format(columns, table, order)).to_dict()
    return found


def _write(name, **columns):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    with Path(name).open("w", newline="") as file:
        csv.writer(file).writerows([columns, *zip(*columns.values(), strict=True)])
    return name


def _guesses(truth, recall, rng):
    return np.where(rng.random(len(truth)) < recall, truth, rng.choice(CLASSES, len(truth)))


def _fixed_test_set(store, rng):
    ids, truth = [f"t{i}" for i in range(90)], rng.choice(CLASSES, 90)
    described = {"region": rng.choice(["east", "west"], 90), "text": [f"ticket {i}" for i in range(90)]}
    store.truth("tickets", _write("gold.csv", id=ids, truth=truth, **described), slice="region", keep="text")
    for name, recall in (("linear", 0.7), ("bert", 0.9)):
        store.ingest(_write(f"{name}.csv", id=ids, prediction=_guesses(truth, recall, rng)), test_set="tickets")
    store.check("bert", baseline="linear", min={"accuracy": 0.5})
    store.check("linear", baseline="bert", max_drop={"accuracy": 0.01})
    store.truth("tickets", _write("fixes.csv", id=ids[:4], truth=["fraud"] * 4), note="A review.")

    # Later releases read each of these otherwise, or refuse it. A stored run keeps its numbers.
    shouted = np.where(np.arange(90) % 3, truth, np.char.upper(truth))
    store.ingest(name="shouting", test_set="tickets", id=ids, prediction=shouted)
    store.ingest(name="numbered", test_set="tickets", id=ids, prediction=np.searchsorted(CLASSES, truth))
    logits = (rng.normal(size=(90, 3)) + 2 * (truth[:, None] == CLASSES) + rng.normal(0, 5, (90, 1))).round(3)
    store.ingest(name="logits", test_set="tickets", id=ids, score=logits, classes=CLASSES)
    store.ingest(name="own logits", truth=truth, score=logits, classes=CLASSES)
    rolled = np.roll(logits, 1, axis=1)
    store.ingest(name="rolled", test_set="tickets", id=ids, prediction=truth, score=rolled, classes=CLASSES)
    store.truth("padded", id=list("abcd"), truth=[0, 1, -100, 1])
    store.ingest(name="padded", test_set="padded", id=list("abcd"), prediction=[0, 1, 0, 0])
    return ids


def _nights(store, rng):
    """The fourth is worse and is accepted, the sixth has twelve rows, and the last two wait for labels."""
    Path("batch.toml").write_text(BATCH)
    nights = [(300, 300, 0.95)] * 3 + [(300, 300, 0.6)] * 2 + [(12, 12, 0.6), (300, 20, 0.6), (300, 0, 0.6)]
    for day, (size, labelled, recall) in enumerate(nights, 1):
        ids, truth = [f"{day}-{i}" for i in range(size)], rng.choice(CLASSES, size)
        _write(f"in/prod/2026-03-0{day}.csv", id=ids, prediction=_guesses(truth, recall, rng))
        if labelled:
            _write(f"labels/2026-03-0{day}.csv", id=ids[:labelled], truth=truth[:labelled])
        store.batch("batch.toml")
        if day == 4:
            store.accept("prod", note="New rules.")


def _fill(store):
    rng = np.random.default_rng(0)
    ids = _fixed_test_set(store, rng)
    _nights(store, rng)
    store.push("remote")
    other = Store("other.duckdb")
    other.pull("remote")
    other.truth("tickets", id=ids[4:6], truth=["login"] * 2, note="Made in another store.")
    other.push("remote")
    store.truth("tickets", id=ids[6:7], truth=["billing"], note="Made meanwhile.")
    store.pull("remote")
    store.push("remote")
    store.compact()
    other.path.unlink()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        _fill(store := Store("evalstore.duckdb"))
        frozen = store.path.read_bytes()
        ANSWERS.write_bytes(gzip.compress(json.dumps(answers(store)).encode(), mtime=0))
        store.path.write_bytes(frozen)
        for path in [Path("rows.csv"), *Path().glob("*.lock")]:
            path.unlink()
        shutil.make_archive(str(FOLDER / "0.2.0"), "xztar", ".", owner="root", group="root")
