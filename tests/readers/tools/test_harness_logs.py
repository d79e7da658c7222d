"""Logs of lm-evaluation-harness, Inspect and promptfoo give the accuracy that those tools reported."""

import gzip
import json
import shutil
import zipfile
from pathlib import Path

import pytest

from evalstore import Store
from evalstore.columns import limits
from tests.helpers import cli, close, refused, write

FIXTURES = Path(__file__).parent / "fixtures"
LM_EVAL, INSPECT, PROMPTFOO = (FIXTURES / tool for tool in ("lm_eval", "inspect", "promptfoo"))
LABELS = ["billing", "fraud", "tech"]


def reported(folder):
    return json.loads((folder / "reported.json").read_text())


def labels(found):
    return [row["label"] for row in found.classes]


def codes(found):
    return [warning.code for warning in found.run.warnings]


def lines(path):
    return [json.loads(line) for line in path.read_text().splitlines()]


def write_lines(name, records):
    return write(name, "".join(json.dumps(record) + "\n" for record in records))


@pytest.fixture
def ready(empty_store, tmp_path):
    return Store(shutil.copy(empty_store, tmp_path / "evalstore.duckdb"))


@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "scorer", "classes"),
    [
        ("choice", "acc_norm", LABELS),
        ("choice", "acc_mutual_info", LABELS),
        ("text_target", "acc", LABELS),
        ("digit_target", "acc", ["1", "2", "3"]),
        ("own_options", "acc", ["0", "1", "2", "3"]),
        ("own_options", "acc_norm", ["0", "1", "2"]),
        ("several_targets", "acc", []),
        ("contexts", "acc", []),
        ("unfiltered", "exact_match", []),
    ],
)
def test_lm_eval_accuracy_with_classes_only_where_the_log_shows_them(scored, task, scorer, classes):
    found = scored(LM_EVAL / f"{task}.jsonl", scorer=scorer)
    assert found.metrics["accuracy"] == close(reported(LM_EVAL)[task][f"{scorer},none"])
    assert labels(found)[:3] == classes[:3]
    assert (found.metrics.get("macro_f1") is None) == (not classes)
    assert codes(found) == []


def test_lm_eval_choices_give_the_harness_s_mcc_and_probabilities(scored):
    found = scored(LM_EVAL / "choice.jsonl", slice="doc.region", show={"by": "doc.region"})
    assert found.metrics["mcc"] == close(reported(LM_EVAL)["choice"]["mcc,none"])
    assert found.metrics["log_loss"] > 0
    assert {row.value for row in found.slices} == {"asia", "europe"}
    assert "'acc_norm'" in str(found.run.warnings[0])


def test_each_lm_eval_filter_is_a_run_and_they_pair(ready):
    strict, loose = ready.ingest([LM_EVAL / "generated.jsonl"])
    assert [(run.name, dict(run.tags)) for run in (strict, loose)] == [
        (f"generated/{name}", {"filter": name}) for name in ("strict", "loose")
    ]
    (pair,) = ready.compare(strict, loose, metric="accuracy").comparisons
    figures = reported(LM_EVAL)["generated"]
    assert (pair.baseline_value, pair.value) == close([figures["exact_match,strict"], figures["exact_match,loose"]])
    assert pair.paired
    invalid = [row for row in lines(LM_EVAL / "generated.jsonl") if row["filtered_resps"] == ["[invalid]"]]
    assert strict.unanswered + loose.unanswered == len(invalid)


def test_an_early_lm_eval_log_has_lists_and_numbers_and_no_filter(scored):
    early = [
        {"doc_id": number, "target": 1, "arguments": [["Q", " no"], ["Q", " yes"]], "acc": acc}
        | {"filtered_resps": [[-1.0, False], [likelihood, False]]}
        for number, (likelihood, acc) in enumerate([(-0.5, 1.0), (-2.0, 0.0), (-1.0, 0.0)])
    ]
    found = scored(write("early.jsonl", json.dumps(early, indent=2)))
    assert (found.metrics["accuracy"], labels(found)) == (close(1 / 3), ["no", "yes"])


def test_finding_labels_replaces_the_harness_s_marks(scored):
    rows = lines(LM_EVAL / "unfiltered.jsonl")
    found = scored(LM_EVAL / "unfiltered.jsonl", find_label=True)
    assert found.metrics["accuracy"] == close(sum(row["target"] in row["resps"][0][0] for row in rows) / len(rows))
    assert labels(found) == LABELS


def test_a_wrong_answer_is_never_made_right_by_our_rules_for_labels(scored):
    rows = [("1", "1", 1), ("1", "1.0", 0), ("2", "2", 1), ("2", " 2", 0)]
    log = [{"doc_id": n, "target": t, "filtered_resps": [a], "exact_match": m} for n, (t, a, m) in enumerate(rows)]
    found = scored(write_lines("log.jsonl", log))
    assert (found.metrics["accuracy"], labels(found), found.run.positive) == (0.5, [], None)


def test_an_lm_eval_log_with_no_marks_is_refused(scored):
    write_lines("log.jsonl", [{"doc_id": 0, "target": "a b", "filtered_resps": ["a"], "f1": 0.67}])
    with refused("no metric that marks", "--find-label"):
        scored("log.jsonl")
    with refused("no metric that marks"):
        scored(write_lines("mc2.jsonl", [row | {"acc": 0.4} for row in lines(LM_EVAL / "text_target.jsonl")]))
    with refused("no scorer 'acc_nrom'", "'acc_norm'"):
        scored(LM_EVAL / "choice.jsonl", scorer="acc_nrom")
    with refused("--scorer", "harness"):
        scored(truth=["a"], prediction=["a"], scorer="acc")


@pytest.mark.parametrize("name", ["choice.eval", "deflate.eval"])
def test_inspect_s_epochs_are_repeats_and_its_metadata_can_be_sliced_by(scored, name):
    found = scored(INSPECT / name, slice="metadata.region", show={"by": "metadata.region"})
    assert found.metrics["accuracy"] == close(reported(INSPECT)["choice"]["choice"])
    assert (found.run.examples, labels(found), codes(found)) == (16, ["A", "B", "C"], [])
    assert sum(row.examples for row in found.slices) == 16
    assert found.run.tags["model"] == "mockllm/model"
    assert found.measures["tokens"]["mean"] > 20


@pytest.mark.parametrize("name", ["errored.eval", "errored.json"])
def test_an_inspect_sample_with_an_error_is_unanswered_and_inspect_s_figure_is_given(scored, name):
    found = scored(INSPECT / name)
    assert (found.metrics["accuracy"], found.run.unanswered) == (
        close(reported(INSPECT)["errored"]["match"] * 7 / 8),
        1,
    )
    assert "Inspect reports 0.8571, as it leaves out 1 sample" in str(found.run.warnings[0])


@pytest.mark.parametrize(
    ("name", "scorer", "cause"), [("includes.eval", "judge", "partial credit"), ("best_of.eval", None, "'max'")]
)
def test_other_causes_of_another_figure_than_inspect_s_are_named(scored, name, scorer, cause):
    (warning,) = scored(INSPECT / name, scorer=scorer).run.warnings
    assert warning.code == "differs_from_harness"
    assert cause in str(warning)


@pytest.mark.long
def test_runs_marked_right_or_wrong_have_accuracy_and_paired_tests_and_no_class_metric(ready):
    first = ready.ingest(INSPECT / "includes.json", name="includes", scorer="includes")
    second = ready.ingest(INSPECT / "includes.eval", name="match", scorer="match")
    found = ready.metrics(first)
    assert found.metrics["accuracy"] == reported(INSPECT)["includes"]["includes"]
    assert (list(found.classes), list(found.confusion), list(first.warnings)) == ([], [], [])
    assert {name for name, value in found.metrics.items() if value is not None and "[" not in name} == {
        "accuracy",
        "unanswered_rate",
    }
    result = ready.compare(first, second)
    (pair,) = result.comparisons
    # Seven broken and none fixed.
    assert (result.metric, pair.paired, pair.p_value) == ("accuracy", True, close(2 / 2**7))
    with refused("right or wrong"):
        ready.compare(first, second, metric="macro_f1")
    assert ready.sql("select count(*) n from class_metrics")[0]["n"] == 0
    # The same log, read for its labels, is the same test set.
    labelled = ready.ingest(INSPECT / "includes.eval", name="labels", find_label=True)
    assert (labelled.test_set, ready.compare(labelled, first).metric) == (first.test_set, "accuracy")
    for words in (["runs"], ["metrics", "match"], ["report", "-o", "r.html"], ["examples", "match"]):
        shown = cli(*words)
        assert shown.exit_code == 0, words


@pytest.mark.slow
def test_no_class_is_tested_against_a_run_that_has_none_or_made_up_by_an_export(ready):
    marked = ready.ingest(INSPECT / "includes.eval", name="model", scorer="includes")
    labelled = ready.ingest(INSPECT / "errored.eval", name="model")
    assert [rule.rule for rule in ready.check(labelled, baseline=marked).rules] == ["accuracy is no worse"]
    ready.export(marked, output="again.csv")
    again = ready.metrics(ready.ingest("again.csv"))
    assert (again.metrics["accuracy"], labels(again)) == (7 / 8, [])


def rezipped(name, **members):
    with zipfile.ZipFile(INSPECT / "deflate.eval") as old, zipfile.ZipFile(name, "w", zipfile.ZIP_DEFLATED) as new:
        for member, content in ({member: old.read(member) for member in old.namelist()} | members).items():
            if content is not None:
                new.writestr(member, content)
    return name


def test_an_unfinished_inspect_log_says_so(scored):
    found = scored(rezipped("log.eval", **{"header.json": None, "samples/t7_epoch_2.json": None}))
    assert (found.run.examples, codes(found)) == (15, ["unfinished_log"])


def test_the_limits_hold_inside_inspect_logs(scored):
    sample = "samples/t0_epoch_1.json"
    with refused(sample, "longer than the limit"):
        scored(rezipped("long.eval", **{sample: json.dumps({"input": "a" * limits.LINE_BYTES})}))
    deep = '{"input": ' + "[" * 100 + "]" * 100 + "}"
    with refused("nested deeper"):
        scored(rezipped("deep.eval", **{sample: deep}))
    with refused("nested deeper"):
        scored(write("deep.json.gz", gzip.compress(f'{{"version": 2, "eval": {{}}, "samples": [{deep}]}}'.encode())))
    with refused("cut.eval can't be read"):
        scored(write("cut.eval", (INSPECT / "choice.eval").read_bytes()[:5000]))
    with refused("no samples"):
        scored(write("header.json", '{"version": 2, "status": "success", "eval": {}}'))


def test_a_scorer_with_several_values_is_a_scorer_for_each(scored):
    samples = [
        {"id": number, "epoch": 1, "input": "", "target": ["a", "b"], "scores": {"judge": {"value": value}}}
        for number, value in enumerate([{"tone": True, "stars": 5}, {"tone": False, "stars": 1}])
    ]
    write("log.json", json.dumps({"version": 2, "status": "success", "eval": {}, "samples": samples}))
    assert scored("log.json").metrics["accuracy"] == 0.5
    with refused("item 1", "'5'", "no mark of right or wrong"):
        scored("log.json", scorer="judge.stars")


@pytest.mark.long
@pytest.mark.parametrize("name", ["one.json", "one.jsonl", "grid.json", "repeated.json"])
def test_each_promptfoo_provider_and_prompt_is_a_run_with_its_pass_rate(ready, name):
    figures = reported(PROMPTFOO)[name.partition(".")[0]]
    runs = ready.ingest([PROMPTFOO / name])
    assert len(runs) == len(figures)
    for run in runs:
        passed, failed, errors = figures[f"{run.tags['provider']}/{run.tags['prompt']}"]
        assert ready.metrics(run).metrics["accuracy"] == close(passed / (passed + failed + errors))
        assert run.unanswered == errors
    assert len({run.test_set for run in runs}) == 1


@pytest.mark.slow
def test_promptfoo_s_cost_is_a_measure_and_its_repeats_are_not_independent(ready):
    found = ready.metrics(ready.ingest(PROMPTFOO / "one.json", slice="metadata.region"))
    assert (found.measures["cost"]["total"], labels(found)) == (close(0.014), LABELS)
    ready.export(ready.ingest(PROMPTFOO / "repeated.json"), output="rows.csv")
    assert [line.split(",")[0] for line in Path("rows.csv").read_text().splitlines()[1:]] == list("001122")


def test_a_folder_of_lm_eval_tasks_is_one_run(scored):
    rows = lines(LM_EVAL / "text_target.jsonl")
    write_lines("group/samples_a.jsonl", rows[:10])
    write_lines("group/samples_b.jsonl", [row | {"doc_id": number} for number, row in enumerate(rows[10:])])
    assert scored("group").metrics["accuracy"] == reported(LM_EVAL)["text_target"]["acc,none"]


@pytest.mark.long
@pytest.mark.parametrize("before", ["in_order", "shuffled"])
@pytest.mark.parametrize("after", ["worse", "relettered"])
def test_inspect_samples_with_no_ids_are_paired_on_what_they_ask(store, before, after):
    runs = [store.ingest(INSPECT / f"{name}.eval") for name in (before, after)]
    (found,) = store.compare(*runs, metric="accuracy").comparisons
    assert (found.paired, found.broken, found.fixed) == (True, 10, 0)
    assert not store.check(runs[1], baseline=runs[0], metric="accuracy")
    assert store.examples(runs[1], baseline=runs[0], only="broken").total == 10
    store.export(runs[1], "rows.csv")
    store.push("remote")
    (other := Store("other.duckdb")).pull("remote")
    assert other.compare(before, other.ingest("rows.csv")).comparisons[0].broken == 10


def test_shuffled_samples_are_not_matched_with_a_truth_by_their_numbers(store):
    gold = write("gold.csv", "id,truth\n" + "".join(f"{n + 1},{'ABC'[n % 3]}\n" for n in range(40)))
    assert store.metrics(store.ingest(INSPECT / "in_order.eval", truth_file=gold)).metrics.accuracy == 34 / 40
    with refused("shuffled", "--id"):
        store.ingest(INSPECT / "shuffled.eval", truth_file=gold)


@pytest.mark.slow
def test_documents_that_moved_in_lm_eval_are_paired_by_their_hashes(store):
    lines = [json.loads(line) for line in (LM_EVAL / "choice.jsonl").read_text().splitlines()]
    moved = write("moved.jsonl", "".join(json.dumps(it | {"doc_id": n}) + "\n" for n, it in enumerate(lines[::-1])))
    (found,) = store.compare(store.ingest(LM_EVAL / "choice.jsonl"), store.ingest(moved)).comparisons
    assert (found.paired, found.broken, found.fixed) == (True, 0, 0)
