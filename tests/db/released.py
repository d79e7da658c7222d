"""A store that release 0.1.0 wrote over a few days of use, with what that release said of it.

Run this file with that release installed to freeze them again. It needs Spark.
"""

import csv
import gzip
import json
import os
import tempfile
from pathlib import Path

import duckdb

from evalstore import Store

STORE = Path(__file__).with_name("stores") / "released" / "0.1.0.duckdb.gz"
ANSWERS = STORE.with_name("0.1.0.json.gz")
RUNS = {
    "plain": {"truth": list("aabbc"), "prediction": ["a", "b", "b", None, "c"]},
    "counted": {"truth": list("aabbc"), "prediction": list("abbbc"), "count": [3, 1, 2, 5, 1]},
    "scored": {"truth": [1, 0, 1, 0, 1], "score": [0.9, 0.6, 0.7, 0.1, 0.3], "weight": [1, 2, 0.5, 1, 1]},
    "multi-label": {"truth": [["a"], [], ["a", "b"], ["b"], ["b"]], "prediction": [["a"], [], ["b"], None, ["a"]]},
    "spans": {"truth": ["B-X I-X", "O B-Y"] * 2 + ["O O"], "prediction": ["B-X O", "O B-Y"] * 2 + ["B-X O"]},
    "segmentation": {"truth": ["ab c", "a bc"] * 2 + ["abc"], "prediction": ["ab c"] * 5},
    "ranking": {"truth": [["a"], ["b", "c"]] * 2 + [["c"]], "prediction": [["c", "a"]] * 5},
}


def thaw(path):
    Path(path).write_bytes(gzip.decompress(STORE.read_bytes()))
    return Path(path)


def expected():
    return json.loads(gzip.decompress(ANSWERS.read_bytes()))


def nightly_files():
    """A batch file and three nights of predictions, of which the last is under the limit."""
    Path("in").mkdir(exist_ok=True)
    for day, right in enumerate((9, 8, 2), 1):
        Path(f"in/2026-03-0{day}.csv").write_text("truth,prediction\n" + "a,a\n" * right + "b,a\n" * (10 - right))
    job = '[[job]]\nfiles = "in/{date}.csv"\nname = "nightly"\nexperiment = "prod"\n'
    Path("batch.toml").write_text(job + "[job.check]\nmin = { accuracy = 0.5 }\n")
    return "batch.toml"


def answers(store):
    found = {"runs": {}}
    for run in store.runs():
        sliced = {"by": "part"} if run.experiment != "prod" else {}
        found["runs"][f"@{run.id}"] = entry = store.metrics(run.id, **sliced).to_dict()
        entry.pop("notes")
        if run.name != "spark":
            store.export(run.id, "rows.csv")
            with Path("rows.csv").open(newline="") as file:
                entry["rows"] = list(csv.DictReader(file))
    for table, order in {"run_metrics": "1", "class_metrics": "1, 2", "checks": "1", "batch_files": "2"}.items():
        found[table] = json.loads(json.dumps(store.sql(f"FROM {table} ORDER BY {order}").to_dict(), default=str))
    return found


def _fill(store):
    extras = {"id": list("vwxyz"), "slice": {"part": list("ppqqq")}}
    for name, data in RUNS.items():
        task = {} if name in ("plain", "counted", "scored") else {"task": name}
        kept = {} if name == "plain" else {"keep": {"note": list("VWXYZ")}}
        store.ingest(name=name, at="2026-03-01", tag={"kind": name, "é": "it's"}, **extras, **task, **kept, **data)
    store.delete(store.ingest(name="deleted", truth=["a"], prediction=["a"]))
    store.ingest(name="plain", at="2026-03-02", truth=list("aabbc"), prediction=list("bbaac"), **extras)
    store.check("plain", baseline="plain~1")
    store.tag("plain", {"stage": "prod"})
    duckdb.sql("SELECT i % 3 AS truth, i % 2 AS prediction, i // 10 AS part FROM range(30) AS t(i)").write_parquet(
        "s.parquet"
    )
    store.ingest("s.parquet", name="spark", slice="part", spark="local[1]", at="2026-03-01")
    store.batch(nightly_files())
    store.delete("nightly~1")
    store.delete(store.ingest(name="deleted last", truth=["a"], prediction=["a"]))


if __name__ == "__main__":
    STORE.parent.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        store = Store("evalstore.duckdb")
        _fill(store)
        ANSWERS.write_bytes(gzip.compress(json.dumps(answers(store)).encode(), mtime=0))
        STORE.write_bytes(gzip.compress(store.path.read_bytes(), mtime=0))
