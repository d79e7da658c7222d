"""A small remote in each bundle format, with the answers that it gave. `python -m tests.exchange.frozen` writes one.

Once a format is released, its remote stays as it is.
"""

import contextlib
import json
import shutil
import tempfile
from pathlib import Path

from evalstore import Store
from evalstore.exchange.bundles import FORMAT
from tests.db import frozen as stores
from tests.helpers import write

FOLDER = Path(__file__).with_name("remotes")
BATCH = '[[job]]\nfiles = "in/{date}.csv"\nname = "nightly"\nmax_age = "5000w"\n[job.check]\nbaseline = "last-pass"\n'


def fill(store):
    """Every task, and every kind of bundle."""
    shared = {"id": list("wxyz"), "slice": {"part": list("ppqq")}, "keep": {"note": list("WXYZ")}}
    for task, (first, changes) in stores.RUNS.items():
        for day, data in enumerate((first, first | changes), 1):
            store.ingest(name=task, task=task, at=f"2026-03-0{day}", tag={"format": "new"}, **shared, **data)
        store.check(task, baseline=f"{task}~1")
        store.tag(f"{task}~1", {"format": "frozen"})
    store.accept("single-label", note="It's expected.")
    store.ingest(name="adopted", id=list("abc"), truth=list("xyy"), prediction=list("xyx"))
    store.truth("gold", adopt="adopted")
    store.ingest(name="on gold", test_set="gold", id=list("abc"), prediction=list("yyx"))
    store.truth("gold", id=["c"], truth=["x"], note="A correction.")
    write("nightly.toml", BATCH)
    write("in/2026-02-01.csv", "truth,other\n")
    for content in ("truth,prediction\na,b\nb,b\n", "truth,prediction\na,a\nb,b\n"):
        write("in/2026-03-01.csv", content)
        store.batch("nightly.toml")


def answers(store):
    found = stores.answers(store) | {name: store.metrics(name).metrics.accuracy for name in ("adopted", "on gold")}
    counts = ("checks", "acceptances", "max_ages", "batch_errors", "batch_files", "runs where superseded_by > ''")
    return found | {table: store.sql(f"select count(*) as n from {table}")[0].n for table in counts}


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder, contextlib.chdir(folder):
        fill(store := Store("store.duckdb"))
        store.push("remote")
        shutil.make_archive(FOLDER / str(FORMAT), "xztar", "remote", owner="root", group="root")
        (FOLDER / f"{FORMAT}.json").write_text(json.dumps(answers(store), indent=0) + "\n")
