"""A metric and a task that are registered from outside the package reach every command."""

import ast
import json
import subprocess
import sys

import pytest

from evalstore.metrics.registry import METRICS
from evalstore.tasks import TASKS
from tests.helpers import ROOT, close

pytestmark = pytest.mark.xdist_group("extending")


@pytest.fixture(scope="module")
def seen(tmp_path_factory):
    """What each command gave. The registries are global, so the extension runs in a process of its own."""
    command = [sys.executable, str(ROOT / "tests" / "extension.py")]
    done = subprocess.run(command, cwd=tmp_path_factory.mktemp("extending"), capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return json.loads(done.stdout)


@pytest.mark.parametrize(
    ("case", "title", "before", "after"),
    [
        # Half of each class's 20 examples become the other class, so precision and recall are both 1/2.
        ("macro_fowlkes", "macro Fowlkes-Mallows index", 1, 1 / 2),
        # "abc" becomes "abx" in half of the words.
        ("letters_found", "share of letters found", 1, 5 / 6),
    ],
)
def test_every_command_takes_it(seen, case, title, before, after):
    found = seen[case]
    assert found["metrics"] == found["view"] == close(after)
    assert found["compare"] == [close(after - before), "worse"]
    assert found["check"] is False
    assert [value for value, _, _ in found["history"]] == close([before, after])
    assert found["history"][1][1] < after < found["history"][1][2]
    assert title in found["report"] or case in found["report"]
    assert f"{after:.3f}" in found["report"]


def test_a_new_per_example_metric_works_on_a_run_that_was_stored_before_it(seen):
    assert seen["old_run"] == close(1 / 2)


def names_tested(path):
    """The lines that compare a `.name` or a `.task` with the name of a metric or a task."""
    known = {*TASKS, *(metric.name for metric in METRICS)}
    for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
        if isinstance(node, ast.Compare) and getattr(node.left, "attr", None) in ("name", "task"):
            texts = {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
            if known & texts:
                yield f"{path.relative_to(ROOT)}:{node.lineno}"


def test_code_asks_for_traits_and_not_for_names():
    assert [line for path in (ROOT / "evalstore").rglob("*.py") for line in names_tested(path)] == []
