"""The Python API as a user meets it."""

import ast
import copy
import inspect
import pickle
import re
import runpy

import pytest

import evalstore
from evalstore import EvalstoreError, Store
from evalstore.columns.options import IngestOptions
from evalstore.interface.commands import COMMANDS
from tests.helpers import ROOT, cli, pairs, write
from tests.store.user_script import evaluate


@pytest.mark.slow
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


@pytest.mark.parametrize("name", ["run --final.csv", "it's --id x.csv"])
def test_users_text_is_never_taken_for_an_option(store, name):
    with pytest.raises(EvalstoreError, match=f"{name}.* with skip_unlabelled="):
        store.ingest(write(name, "truth,prediction\n,a\n"))
    job = write("job.toml", f'[[job]]\nfiles = "{name}"')
    assert re.search(f"{name}.* with `skip_unlabelled`", store.batch(job).errors[0])


def test_every_flag_in_a_message_is_marked_and_exists():
    known = {flag for it in COMMANDS for option in it.options.declared().values() for flag in option.flags}
    known |= {"--store", "--lock-timeout", "--memory-limit", "--format"}
    for path in (ROOT / "evalstore").rglob("*.py"):
        for call in (node for node in ast.walk(ast.parse(path.read_bytes())) if isinstance(node, ast.Call)):
            name = getattr(call.func, "id", None)
            if name == "flag" and isinstance(call.args[0], ast.Constant):
                assert call.args[0].value in known, path
            elif name in ("EvalstoreError", "Note") and path.parent.name != "cli":
                # Text in backticks is a whole command.
                prose = re.sub(r"flag\(.*?\)|`.*?`", "", ast.unparse(call))
                assert not re.search(r"(?<![\w-])--[a-z]", prose), (path, call.lineno)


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
        name for it in COMMANDS for name in re.findall(r"evalstore\.(\w+)", it.method.__annotations__["return"])
    }
    assert len(returned) > 15
    assert all(issubclass(getattr(evalstore, name), evalstore.Result | evalstore.Record) for name in returned)
