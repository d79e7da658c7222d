"""Figures that other tools work out in their own way, on files that they wrote."""

import json
import shlex
import shutil
from pathlib import Path

import pytest

from evalstore import Store
from tests.helpers import cli, close, write

FIXTURES = Path(__file__).with_name("fixtures")


def reported(tool):
    return json.loads((FIXTURES / tool / "reported.json").read_text())


def warning(run):
    return next((str(note) for note in run.warnings if note.code == "differs_from_harness"), "")


@pytest.mark.long
def test_spacy_skips_the_labels_that_a_truth_leaves_out(store):
    run, truth = (FIXTURES / "spacy_partial" / name for name in ("run.jsonl", "truth.jsonl"))
    store.truth("t", truth, task="multi-label")
    own, shared = (
        store.ingest(run, truth_file=truth, task="multi-label"),
        store.ingest(run, test_set="t", name="shared"),
    )
    assert cli(*shlex.split(store.export(own, "again.csv").ingest)[1:], "--store", "other.duckdb").exit_code == 0
    theirs = reported("spacy_partial")
    for found in (
        store.metrics(own, intervals=True),
        store.metrics(shared, threshold=0.5),
        Store("other.duckdb").metrics("run"),
    ):
        ours = found.metrics
        assert [ours.micro_f1, ours.macro_f1, ours.macro_roc_auc] == close(
            [theirs[it] for it in ("micro_f", "macro_f", "macro_auc")]
        )
        assert [ours.get(it) for it in ("macro_specificity", "hamming_loss", "log_loss")] == [None] * 3
    assert store.compare(own, shared, metric="roc_auc[tech]").comparisons[0].delta == 0
    assert store.report(own, shared, output="report.html").leader


def test_a_group_of_lm_eval_is_a_mean_of_means(store):
    folder = shutil.copytree(FIXTURES / "lm_eval_group/logs", "logs")
    (run,) = store.ingest([folder])
    assert f"reports {reported('lm_eval_group')['both']:.4f}, as it takes the mean of its 2 tasks" in warning(run)
    found = store.metrics(run, by="task")
    assert (found.metrics.accuracy, [it.value for it in found.slices]) == (close(1 / 12), ["few", "many"])
    (samples,), (results,) = Path(folder).glob("samples_many*"), Path(folder).glob("results*")
    assert warning(store.ingest([samples])[0]) == ""
    lines = samples.read_text().splitlines(keepends=True)
    samples.write_text("".join(lines[:-1]))
    assert "reports 0.1111. The log doesn't say why" in warning(store.ingest([samples])[0])
    samples.write_text("".join(lines))
    results.unlink()
    assert "With weight_by_size off, the harness reports 0.0556" in warning(store.ingest([folder], name="bare")[0])


def test_inspect_s_grouped_metric(store):
    run = store.ingest(FIXTURES / "inspect_grouped/grouped.eval")
    assert warning(run).startswith("Accuracy is 0.3750")
    assert f"reports {reported('inspect_grouped')['all']:.4f}, as it takes the mean of each 'region'" in warning(run)
    assert len(store.metrics(run, by="metadata.region").slices) == 2


def test_promptfoo_s_counts_show_a_result_that_was_taken_out(store):
    assert [warning(run) for run in store.ingest(FIXTURES / "promptfoo/grid.json")] == [""] * 4
    log = json.loads((FIXTURES / "promptfoo/one.json").read_text())
    log["results"]["results"] = [it for it in log["results"]["results"] if it["success"]]
    assert "promptfoo reports" in warning(store.ingest([write("less.json", json.dumps(log))])[0])
