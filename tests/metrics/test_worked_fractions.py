from fractions import Fraction as F

import pytest

from evalstore.metrics.registry import PER_CLASS, Kind
from tests.helpers import close, pairs, refused

# Class a has TP 4, FP 1, FN 2 and TN 3.
TABLE = pairs("aa aa aa aa ab ab ba bb bb bb")
OF_A = {
    "precision": F(4, 5),
    "recall": F(2, 3),
    "f1": F(8, 11),
    "f2": F(20, 29),
    "f0_5": F(10, 13),
    "fbeta": F(40, 59),
    "specificity": F(3, 4),
    "npv": F(3, 5),
    "fpr": F(1, 4),
    "fnr": F(1, 3),
    "fdr": F(1, 5),
    "false_omission_rate": F(2, 5),
    "jaccard": F(4, 7),
    "mcc": 10 / 600**0.5,
    "informedness": F(5, 12),
    "markedness": F(2, 5),
    "prevalence": F(3, 5),
}


def test_every_count_metric_has_its_worked_value(scored):
    result = scored(**TABLE, positive="a", show={"beta": 3})
    row = result.classes[0]
    assert (row.tp, row.fp, row.fn, row.tn, row.support) == (4, 1, 2, 3, 6)
    assert set(OF_A) == {name for name, metric in PER_CLASS.items() if metric.kind is Kind.CLASS}
    for name, value in OF_A.items():
        assert row[name] == result.metrics[name] == close(float(value)) or name == "mcc", name
    assert row.mcc == close(OF_A["mcc"])
    whole = {"accuracy": 0.7, "balanced_accuracy": 17 / 24, "kappa": 0.4, "majority_accuracy": 0.6, "mcc": OF_A["mcc"]}
    assert {name: result.metrics[name] for name in whole} == close(whole)


@pytest.mark.parametrize(("rule", "expected"), [(0, 3 / 8), (1, 7 / 8), ("skip", 3 / 4)])
def test_an_undefined_value_is_null_and_averages_follow_the_rule(scored, rule, expected):
    result = scored(**pairs("aa aa aa ba"), show={"zero_division": rule})
    assert result.classes[1].precision is None
    assert result.metrics.macro_precision == close(expected)
    assert result.metrics.macro_f1 == close(3 / 7)
    assert result.metrics.mcc == 0
    assert "'b'" in result.notes[0]


def test_an_unanswered_example_is_a_miss_and_no_false_positive(scored):
    result = scored(**pairs("aa a- bb b-"))
    assert [(row.label, row.fp, row.fn) for row in result.classes] == [("a", 0, 1), ("b", 0, 1)]
    assert (result.run.unanswered, result.metrics.accuracy, result.metrics.micro_precision) == (2, 0.5, 1)
    assert result.metrics.kappa == close(1 / 3)
    assert (result.confusion[1].truth, result.confusion[1].predicted) == ("a", None)


def test_a_stray_label_joins_a_lone_run_s_average_but_not_a_comparison_s(store):
    store.ingest(**pairs("aa aa bb bb"), name="clean")
    store.ingest(**pairs("aa az bb bb"), name="stray")
    alone, compared = store.metrics("stray"), store.compare("clean", "stray")
    assert alone.metrics.macro_f1 == close(5 / 9)
    assert store.metrics("stray", label=["a", "b"]).metrics.macro_f1 == close(5 / 6)
    assert compared.comparisons[0].value == close(5 / 6)
    assert "truth's classes" in alone.notes[-1]
    assert "0.5556" in " ".join(compared.notes)
    assert store.compare("clean", "stray", metric="micro_precision").comparisons[0].value == 0.75


def test_huge_counts_do_not_overflow(scored):
    result = scored(truth=[1, 0, 1, 0], prediction=[1, 0, 0, 1], count=[6 * 10**11, 6 * 10**11, 2 * 10**11, 2 * 10**11])
    assert (result.metrics.mcc, result.run.examples) == (close(0.5), 16 * 10**11)


def test_a_constant_predictor_s_mcc_is_exactly_zero_under_weights(scored):
    result = scored(**pairs("aa ba ca aa ba"), weight=[0.1, 0.7, 0.3, 1.1, 0.2])
    assert result.metrics.mcc == 0
    assert result.classes[0].npv is None


def test_an_absent_positive_class_is_undefined_and_in_no_average(scored):
    result = scored(truth=[0, 0], prediction=[0, 0])
    assert (result.run.positive, result.metrics.f1, result.metrics.specificity, result.metrics.macro_f1) == (
        "1",
        None,
        1,
        1,
    )


def test_the_views_agree_with_metrics(store):
    run = store.ingest(**TABLE, score=[0.9, 0.8, 0.7, 0.6, 0.4, 0.3, 0.55, 0.2, 0.1, 0.35], positive="a", name="r")
    result, (row,) = store.metrics(run), store.sql("select * from run_metrics")
    named = {name: value for name, value in result.metrics.items() if "fbeta" not in name}
    assert {name: row[name] for name in named} == close(named)
    assert (row.map, row.samples_f1, row.macro_roc_auc) == (None, None, None)
    assert store.sql("select label, f1 from class_metrics") == [{"label": r.label, "f1": r.f1} for r in result.classes]


def test_a_metric_s_name_is_checked(store):
    store.ingest(**TABLE, name="r")
    for name, hint in [
        ("macro_f", "macro_f1"),
        ("f1", "macro_f1"),
        ("recall[x]", "'a'"),
        ("roc_auc", "--score"),
        ("macro_fbeta", "--beta"),
    ]:
        with refused(hint):
            store.runs(sort=name)
