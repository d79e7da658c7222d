"""The example plug-in, found by its entry point. Registries are global, so it runs in a process of its own."""

import json
import os
import shutil
import subprocess
import sys
import tomllib

import duckdb
import pytest

from evalstore import Store
from tests.helpers import ROOT, close, finish, pairs, refused, start, write

pytestmark = pytest.mark.xdist_group("plugins")
EXAMPLE = ROOT / "examples/plugin"
USE = """
import json, pathlib, evalstore
store = evalstore.Store()
def use(metric, truth, predictions, **options):
    runs = [
        store.ingest({"dictated": truth, "written": prediction}, name=metric, experiment=metric, at=day, **options)
        for day, prediction in zip(["2026-01-01", "2026-01-02"], predictions)
    ]
    (compared,) = store.compare(*runs, metric=metric).comparisons
    store.report(*runs, metric=metric, output="report.html")
    points = store.history(experiment=metric, metric=metric).series[0].points
    return {
        "metrics": store.metrics(runs[1]).metrics[metric],
        "view": store.sql(f"select {metric} from run_metrics where run_id = {runs[1].id}")[0][metric],
        "compare": [compared.delta, compared.verdict],
        "check": store.check(runs[1], baseline=runs[0], metric=metric).passed,
        "history": [[point.value, point.low, point.high] for point in points],
        "report": pathlib.Path("report.html").read_text(encoding="utf-8"),
    }
print(json.dumps({
    "old_run": store.metrics("old").metrics.hesitant,
    "macro_fowlkes": use("macro_fowlkes", list("ab" * 20), [list("ab" * 20), list("abba" * 10)]),
    "letters_found": use("letters_found", ["abc"] * 40, [["abc"] * 40, ["abc", "abx"] * 20], task="spelling"),
}))
"""


def installed(folder, entry_points):
    """The environment of a program that finds these entry points, as pip would have recorded them."""
    lines = "".join(f"{name} = {module}\n" for name, module in entry_points.items())
    write(folder / "example-1.0.dist-info/entry_points.txt", f"[evalstore.plugins]\n{lines}")
    write(folder / "example-1.0.dist-info/METADATA", "Name: example\nVersion: 1.0\n")
    paths = [str(folder), str(EXAMPLE), *filter(None, [os.environ.get("PYTHONPATH")])]
    return os.environ | {"PYTHONPATH": os.pathsep.join(paths)}


@pytest.fixture(scope="module")
def used(tmp_path_factory):
    folder = tmp_path_factory.mktemp("plugins")
    Store(folder / "evalstore.duckdb").ingest(truth=[0, 1], score=[0.45, 0.9], name="old")
    declared = tomllib.loads((EXAMPLE / "pyproject.toml").read_text())["project"]["entry-points"]["evalstore.plugins"]
    done = subprocess.run(
        [sys.executable, "-c", USE], cwd=folder, env=installed(folder, declared), capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return folder / "evalstore.duckdb", json.loads(done.stdout)


@pytest.mark.parametrize(
    ("case", "title", "before", "after"),
    [
        # Half of each class's 20 examples become the other class, so precision and recall are both 1/2.
        ("macro_fowlkes", "macro Fowlkes-Mallows index", 1, 1 / 2),
        # "abc" becomes "abx" in half of the words.
        ("letters_found", "share of letters found", 1, 5 / 6),
    ],
)
def test_every_command_takes_it(used, case, title, before, after):
    found = used[1][case]
    assert found["metrics"] == found["view"] == close(after)
    assert found["compare"] == [close(after - before), "worse"]
    assert found["check"] is False
    assert [value for value, _, _ in found["history"]] == close([before, after])
    assert found["history"][1][1] < after < found["history"][1][2]
    assert title in found["report"]
    assert f"{after:.3f}" in found["report"]


def test_a_new_per_example_metric_works_on_a_run_that_was_stored_before_it(used):
    assert used[1]["old_run"] == close(1 / 2)


def test_the_store_works_without_the_plug_in_and_its_views_keep_their_columns(used):
    store = Store(shutil.copy(used[0], "evalstore.duckdb"))
    store.ingest(name="later", **pairs("aa ab bb bb"))
    assert len(store.runs()) == 6
    assert store.metrics("letters_found").metrics.micro_recall == close(5 / 6)
    assert store.compare("letters_found~1", "letters_found").comparisons[0].broken == 20
    assert store.examples("letters_found", only="wrong").total == 20
    assert store.report(experiment="letters_found", output="r.html").leader.id == 4
    assert store.history(experiment="letters_found").series[0].status.reason == "regression"
    with duckdb.connect(store.path, read_only=True) as own:
        rows = own.sql("SELECT letters_found, macro_fowlkes FROM run_metrics WHERE run_id > 4").fetchall()
        classes = own.sql("SELECT fowlkes FROM class_metrics WHERE run_id = 6").fetchall()
    assert (rows[0][0], rows[1][1]) == close((5 / 6, (0.5**0.5 + (2 / 3) ** 0.5) / 2))
    assert [value for (value,) in classes] == close([0.5**0.5, (2 / 3) ** 0.5])
    with refused("no metric 'macro_fowlkes'"):
        store.compare("macro_fowlkes~1", "macro_fowlkes", metric="macro_fowlkes")


def test_a_broken_plug_in_is_named_and_stops_nothing(tmp_path):
    code, _, err = finish(start("runs", env=installed(tmp_path, {"lost": "no_such_module"})))
    assert (code, "plug-in lost could not be loaded" in err) == (0, True)
