"""The Python API as a user meets it."""

import ast
import copy
import inspect
import pickle
import runpy

import pytest

import evalstore
from evalstore import EvalstoreError, Store
from evalstore.options.ingest import IngestOptions
from tests.helpers import ROOT, cli, pairs, write
from tests.store.user_script import evaluate


def test_the_typed_script_runs(store):
    assert evaluate(store, list("aabb"), list("abbb")) == -0.25


def test_the_keywords_are_those_of_the_declarations():
    made = runpy.run_path(str(ROOT / "tools/make_keywords.py"))
    wanted, found = (ast.dump(ast.parse(text)) for text in (made["source"](), made["TARGET"].read_text("utf-8")))
    assert found == wanted, "run `make generate`"


def test_every_option_is_in_the_signature_and_the_docstring():
    parameters = inspect.signature(Store.ingest).parameters
    for name, option in IngestOptions.declared().items():
        assert parameters[name].annotation == option.type.accepts
        assert f"{name}: {option.help}" in Store.ingest.__doc__


def test_an_error_names_the_keyword_in_python_and_the_flag_in_a_shell(store):
    path = write("--id.csv", "truth,prediction\n,a\n").absolute()
    with pytest.raises(EvalstoreError, match=r"--id\.csv.* with skip_unlabelled=") as caught:
        store.ingest(path)
    assert str(pickle.loads(pickle.dumps(caught.value))) == str(caught.value)
    assert "with --skip-unlabelled." in cli("ingest", path).stderr
    with pytest.raises(EvalstoreError, match="scheme= is for task='spans'"):
        store.ingest(path, scheme="iob2")
    assert (
        str(EvalstoreError("The run's label '--truth' needs --class.")) == "The run's label '--truth' needs classes=."
    )


def test_notes_and_warnings_name_the_keyword_in_python_and_the_flag_in_a_shell(store, caplog):
    path = write("r.csv", "truth,prediction\ncat,cat\nCat,dog\n")
    run = store.ingest(path)
    for warning in (run.warnings[0], store.runs()[0].warnings[0], store.metrics(run).run.warnings[0], caplog.text):
        assert "ignore_case= merges" in warning
    assert "--ignore-case" in pickle.loads(pickle.dumps(run)).to_dict()["warnings"][0]
    assert "--ignore-case" in cli("ingest", path, "--name", "again").stderr
    store.ingest(truth=[[], ["a"]], prediction=[[], ["a"]], task="multi-label", name="sets")
    assert "(see zero_division=)" in " ".join(store.metrics("sets").notes)
    assert "(see --zero-division)" in cli("metrics", "sets", "--store", store.path).stderr


def test_results_are_brief_and_their_tables_convert(store):
    result = store.metrics(store.ingest(name="x", **pairs("aa ab b-")))
    assert len(repr(result)) < 300
    assert "accuracy=0.3333" in repr(result)
    assert result.classes.to_pandas()["label"].tolist() == ["a", "b"]
    assert result.confusion.to_polars()["count"].to_list() == [1, 1, 1]
    assert (
        [warning.code for warning in result.run.warnings] == result.to_dict()["run"]["warning_codes"] == ["unanswered"]
    )
    for again in (pickle.loads(pickle.dumps(result)), copy.deepcopy(result)):
        assert (again, again.run.warnings[0].code) == (result, "unanswered")


def test_whatever_a_method_returns_is_exported():
    returned = {
        word
        for _, method in inspect.getmembers(Store, inspect.isfunction)
        if not method.__name__.startswith("_")
        for word in inspect.formatannotation(inspect.signature(method).return_annotation)
        .replace("[", " ")
        .replace("]", " ")
        .split()
    }
    assert {word.rpartition(".")[2] for word in returned} - {"|"} <= set(evalstore.__all__)
