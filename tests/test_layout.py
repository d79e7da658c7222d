import ast
import tomllib
from collections import Counter

from tests.helpers import ROOT

# Top first. A part may import those below it, and the plain modules that are in no layer.
LAYERS = """cli demo store batch exchange reports overview monitor diagnose compare ingest scoring testsets sampling
    tasks readers stats metrics db options results text""".split()  # noqa: SIM905


def depth(part):
    return LAYERS.index(part) if part in LAYERS else len(LAYERS)


def test_imports_run_down():
    upward = []
    for path in (ROOT / "evalstore").rglob("*.py"):
        part = path.relative_to(ROOT / "evalstore").parts[0].removesuffix(".py")
        for node in ast.walk(ast.parse(path.read_text(encoding="utf-8"))):
            if isinstance(node, ast.ImportFrom) and node.module.startswith("evalstore") and not part.startswith("__"):
                imported = [f"{node.module}.{name.name}".split(".")[1] for name in node.names]
                upward += [(path.name, name) for name in imported if depth(name) < depth(part)]
    assert upward == []


def test_the_wheel_lists_every_package():
    found = {".".join(path.parent.relative_to(ROOT).parts) for path in (ROOT / "evalstore").rglob("__init__.py")}
    assert found <= set(tomllib.loads((ROOT / "pyproject.toml").read_text())["tool"]["setuptools"]["packages"])


def test_no_two_public_classes_share_a_name():
    trees = (ast.parse(path.read_text(encoding="utf-8")) for path in (ROOT / "evalstore").rglob("*.py"))
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []
