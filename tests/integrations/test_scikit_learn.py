"""Searches and cross-validation, against scikit-learn's own scores."""

import subprocess
import sys

import numpy as np
import pandas
import pytest
from sklearn.datasets import load_iris, make_classification, make_multilabel_classification
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LinearRegression, LogisticRegression
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, cross_val_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.svm import SVC

from evalstore.sklearn import cross_validate, log_search
from tests.helpers import refused

X, Y = make_classification(120, 6, random_state=0)


@pytest.mark.long
def test_a_search_s_means_are_its_own_and_its_report_is_grouped(store, caplog):
    frame, labels = pandas.DataFrame(X, index=range(500, 380, -1)), np.array(["no", "yes"])[Y]
    groups, pipeline = np.arange(120) // 4, make_pipeline(StandardScaler(), SVC())
    grid = [{"svc__C": [0.001, 1], "svc__kernel": ["linear"]}, {"svc__gamma": [50]}]
    search = GridSearchCV(pipeline, grid, cv=GroupKFold(3), scoring=["f1_macro", "roc_auc"], refit=False).fit(
        frame, labels, groups=groups
    )
    runs = log_search(
        store, search, frame, labels, groups=groups, n_jobs=2, slice={"half": np.arange(120) < 60}, tag="data=toy"
    )
    assert dict(runs[4].tags) == {"data": "toy", "fold": "1", "svc__C": "1", "svc__kernel": "linear"}
    for ours, theirs in (("macro_f1", "f1_macro"), ("roc_auc", "roc_auc")):
        values = np.reshape([run.metrics[ours] for run in store.runs()], (3, 3))
        assert values.mean(axis=1) == pytest.approx(search.cv_results_[f"mean_test_{theirs}"])
    report = store.report(metric="macro_f1")
    assert (len(report.groups), report.groups[0].mean) == (
        3,
        pytest.approx(search.cv_results_["mean_test_f1_macro"].max()),
    )
    assert "differs from the search" not in caplog.text
    assert store.metrics(runs[0], intervals=True).clusters == 10


@pytest.mark.long
@pytest.mark.parametrize("case", ["probabilities", "a class that a fold lacks", "label sets", "a kernel"])
def test_cross_validate(store, case):
    (data, truth), model, cv, metrics = (
        load_iris(return_X_y=True),
        LogisticRegression(max_iter=500),
        3,
        ("log_loss", "neg_log_loss"),
    )
    if case == "a class that a fold lacks":
        cv, metrics = KFold(3), ("accuracy", "accuracy")
    elif case == "label sets":
        data, truth = make_multilabel_classification(60, random_state=0)
        model, metrics = RandomForestClassifier(5, random_state=0), ("micro_f1", "f1_micro")
    elif case == "a kernel":
        data, model, metrics = data @ data.T, SVC(kernel="precomputed"), ("accuracy", "accuracy")
    runs = cross_validate(store, model, data, truth, cv=cv)
    assert {run.name for run in runs} == {type(model).__name__}
    theirs = np.abs(cross_val_score(model, data, truth, cv=cv, scoring=metrics[1]))
    assert [run.metrics[metrics[0]] for run in store.runs()] == pytest.approx(theirs)


def test_what_can_t_be_reproduced_is_refused_or_named(store, caplog):
    grid = {"C": [1, -1]}
    with refused("a fitted search"):
        log_search(store, GridSearchCV(LogisticRegression(), grid), X, Y)
    with refused("random_state"):
        log_search(store, GridSearchCV(LogisticRegression(), {"C": [1]}, cv=KFold(3, shuffle=True)).fit(X, Y), X, Y)
    with refused("no classifier"):
        cross_validate(store, LinearRegression(), X, Y)
    with refused("row"):
        cross_validate(store, LogisticRegression(), X, Y, cv=KFold(2), weight=[1] * 119 + [-1])
    assert not store.path.exists()
    with pytest.warns():
        search = GridSearchCV(LogisticRegression(), grid, cv=2).fit(X, Y)
    assert len(log_search(store, search, X[::-1], Y)) == 2
    assert "1 candidate that failed" in caplog.text and "differs from the search's own" in caplog.text


def test_evalstore_loads_none_of_these_libraries():
    script = "import sys, evalstore.public, evalstore.sklearn; "
    script += "print({'sklearn', 'transformers', 'torch', 'mlflow'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_classes_in_another_order_don_t_swap_the_scores(store):
    y, model = np.array(["ham", "spam"])[Y], LogisticRegression()
    runs = cross_validate(store, model, X, y, cv=2, classes=["spam", "ham"], positive="spam")
    areas = [store.metrics(run).metrics.roc_auc for run in runs]
    assert areas == pytest.approx(cross_val_score(model, X, y, cv=2, scoring="roc_auc"))
