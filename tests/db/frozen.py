"""A small store in each format, with the answers that it gave. Freeze a new format with `python -m tests.db.frozen`."""

import gzip
import json
import tempfile
from pathlib import Path

from evalstore import Store
from evalstore.db import formats

FOLDER = Path(__file__).with_name("stores")
RUNS = {
    "single-label": (
        {"truth": [1, 0, 1, 0], "score": [0.9, 0.6, 0.7, 0.1], "weight": [1, 2, 0.5, 1]},
        {"score": [0.2] * 4},
    ),
    "multi-label": (
        {"truth": [["a"], [], ["a", "b"], ["b"]], "prediction": [["a"], [], ["b"], None]},
        {"prediction": [["a"]] * 4},
    ),
    "spans": (
        {"truth": ["B-X I-X", "O B-Y"] * 2, "prediction": ["B-X O", "O B-Y"] * 2},
        {"prediction": ["B-X I-X"] * 4},
    ),
    "segmentation": ({"truth": ["ab c", "a bc"] * 2, "prediction": ["ab c"] * 4}, {"prediction": ["a b c"] * 4}),
    "ranking": ({"truth": [["a"], ["b", "c"]] * 2, "prediction": [["c", "a"]] * 4}, {"prediction": [["a"]] * 4}),
}


def answers(store):
    """Numbers that come from each of the store's tables."""
    found = {}
    for task in RUNS:
        result, (compared,) = store.metrics(f"{task}~1", by="part"), store.compare(f"{task}~1", task).comparisons
        (series,) = store.history(name=task).series
        numbers = {**result.metrics, **{f"slice {name}": value for name, value in result.slices[0].metrics.items()}}
        numbers |= {"delta": compared.delta, "fixed": compared.fixed, "broken": compared.broken}
        numbers |= {"example": compared.examples[0].kept.note, "tag": result.run.tags.format}
        numbers |= {"low": series.points[0].low, "gate": series.points[-1].passed, "cells": len(result.confusion)}
        found |= {f"{task} {name}": value for name, value in numbers.items() if value is not None}
    if "late" in [test_set.name for test_set in store.truth()]:
        for version in (1, 2):
            result = store.metrics("late", by="part", truth_version=version)
            numbers = {
                **(result.labelled_metrics or result.metrics),
                "pending": result.run.pending,
                "slices": len(result.slices),
            }
            numbers["estimated accuracy"] = result.metrics.accuracy
            found |= {f"late {version} {name}": value for name, value in numbers.items() if value is not None}
        found["late accepted"] = store.history(name="late").series[0].acceptances[0].note
    if "rated" in [test_set.name for test_set in store.truth()]:
        rated, (tuned,) = store.metrics("tuned"), store.history(name="tuned").series
        found |= {f"rated {name}": value for name, value in rated.metrics.items() if value is not None}
        found |= {"alpha": store.truth("rated").agreement.alpha, "best step": tuned.best_step}
        found |= {"labellings": len(store.example("0", test_set="rated").labels), "python": rated.run.provenance.python}
        found["fields"] = store.metrics("fields").metrics.micro_f1
    return found


def add_raters(store):
    """What format 0003 added: raters, a judge, a sample's draw, a background class, checkpoints and provenance."""
    for name, labels in (("first", "aabbnn"), ("second", "aabann"), ("third", "aabbnb")):
        store.truth("rated", id=range(6), truth=list(labels), rater=name, background="n")
    store.truth("rated", id=range(8), truth=list("aabbnnab"), judge="model")
    for step, labels in ((1, "aabbnnaa"), (2, "abbbnnaa")):
        store.ingest(id=range(8), prediction=list(labels), test_set="rated", name="tuned", step=step)
    store.sample("tuned", size=1, output=store.path.with_name("sample.csv"))
    store.ingest(truth=[{"a": 1, "b": 2}], prediction=[{"a": 1}], task="fields", name="fields")


def add_test_set(store):
    """What format 0002 added: versions of a truth, pending predictions, clusters, measures and an acceptance."""
    store.truth("late", id=list("wxy"), truth=[1, 0, 0], cluster=list("ccd"), slice={"part": list("ppq")})
    scores = {"score": [0.9, 0.6, 0.7, 0.1], "measure": {"cost": [1, 2, 3, 4]}}
    store.ingest(name="late", test_set="late", partial=True, id=list("wxyz"), **scores)
    store.truth("late", id=["y"], truth=[1])
    store.accept("late", note="frozen")


def stored_answers(revision):
    return json.loads((FOLDER / f"{revision}.json").read_text())


if __name__ == "__main__":
    FOLDER.mkdir(exist_ok=True)
    with tempfile.TemporaryDirectory() as folder:
        store = Store(Path(folder, "store.duckdb"))
        shared = {"id": list("wxyz"), "slice": {"part": list("ppqq")}, "keep": {"note": list("WXYZ")}}
        for task, (first, changes) in RUNS.items():
            for day, data in enumerate((first, first | changes), 1):
                store.ingest(name=task, task=task, at=f"2026-03-0{day}", tag={"format": "frozen"}, **shared, **data)
            store.check(task, baseline=f"{task}~1")
        add_test_set(store)
        add_raters(store)
        store.compact()
        (FOLDER / f"{formats.current()}.json").write_text(json.dumps(answers(store), indent=0) + "\n")
        (FOLDER / f"{formats.current()}.duckdb.gz").write_bytes(gzip.compress(store.path.read_bytes(), mtime=0))
