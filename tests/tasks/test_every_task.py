"""Whatever works for one task works for all of them."""

import shlex

import numpy as np
import pytest

from evalstore import Store
from evalstore.tasks import TASKS
from tests.helpers import cli, close

SIZE = 120
RIGHT = {
    "single-label": ["a", "b", "=c"],
    "multi-label": [["a", "b"], [], ["c"]],
    "spans": [["B-X", "I-X", "O"], ["O", "B-Y", "O"], ["B-X", "O", "B-Y"]],
    "segmentation": ["ab cd", "a bcd", "abc d"],
    "ranking": [["a", "b"], ["c"], ["d", "e", "f"]],
    "fields": [{"a": "x", "b": {"c": [1, 2]}}, {"a": "=y"}, {"b": {"c": [3]}}],
}


def ingest(store, task, name, chance, at):
    rng, kinds = np.random.default_rng(at), np.arange(SIZE) % 3
    guessed = np.where(rng.random(SIZE) < chance, kinds, (kinds + 1) % 3)
    truth, prediction = ([RIGHT[task][kind] for kind in side] for side in (kinds, guessed))
    prediction[-1] = None
    extra = {"slice": {"half": np.arange(SIZE) % 2}, "keep": {"note": [f"-note {n}" for n in range(SIZE)]}}
    ids = [f"-e{n}" for n in range(SIZE)]
    return store.ingest(truth=truth, prediction=prediction, id=ids, task=task, name=name, at=f"2026-03-0{at}", **extra)


@pytest.mark.long
@pytest.mark.parametrize("task", TASKS)
def test_compare_check_history_report_and_export(store, task, tmp_path):
    good, bad = ingest(store, task, "model", 0.9, 1), ingest(store, task, "model", 0.4, 2)
    assert (good.unanswered, bad.unanswered) == (1, 1)
    (found,) = store.compare(good, bad, export="changed.csv").comparisons
    assert (found.paired, found.verdict) == (True, "worse")
    assert found.low < found.delta < found.high < 0
    assert found.broken > found.fixed > 0
    assert [part.verdict for part in found.slices] == ["worse", "worse"]
    assert found.examples[0].kept.note.startswith("-note")
    assert not store.check(bad, baseline=good)
    assert store.check(good, baseline=bad)

    history = store.history(output="history.html")
    assert [point.low < point.value < point.high for point in history.series[0].points] == [True, True]
    assert history.series[0].points[1].value == close(found.value)
    assert store.report(output="report.html").leader.id == good.id
    original = store.metrics(bad, by="half", intervals=True, resamples=200)
    assert original.intervals[history.metric][0] < found.value < original.intervals[history.metric][1]

    for file in ("again.csv", "again.parquet"):
        command = shlex.split(store.export(bad, file).ingest)[1:]
        assert cli(*command, "--store", file + ".duckdb").exit_code == 0
        again = Store(file + ".duckdb").metrics(bad.name, by="half")
        assert (dict(again.metrics), again.classes) == (close(dict(original.metrics)), original.classes)
        assert again.run.test_set == bad.test_set
        assert [part.metrics[history.metric] for part in again.slices] == close(
            [p.metrics[history.metric] for p in original.slices]
        )
    assert ",=c" not in (tmp_path / "again.csv").read_text()
