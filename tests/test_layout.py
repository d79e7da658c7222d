import ast
import graphlib
import subprocess
import sys
from collections import Counter

import typer.main

from evalstore.cli.commands import JOBS, app
from tests.helpers import ROOT

# Top first, as in docs/appendix/architecture.md. A part imports only from the lines below its own.
LAYERS = """cli demo public sklearn transformers
    store keywords
    app batch integrations plugins
    reports exchange review
    monitor diagnose
    compare ingest
    scoring
    stats testsets spark
    estimates
    tasks readers
    columns metrics
    db
    interface
    text""".splitlines()
DEPTH = {part: depth for depth, line in enumerate(LAYERS) for part in line.split()}
TREES = {
    ".".join(path.relative_to(ROOT).with_suffix("").parts).removesuffix(".__init__"): ast.parse(path.read_bytes())
    for path in (ROOT / "evalstore").rglob("*.py")
}


def imported(tree):
    for node in ast.walk(tree):
        if isinstance(node, ast.ImportFrom) and node.module.startswith("evalstore"):
            modules = (f"{node.module}.{name.name}" for name in node.names)
            yield from (module if module in TREES else node.module for module in modules)


IMPORTS = {module: set(imported(tree)) - {"evalstore"} for module, tree in TREES.items() if module.count(".")}


def part(module):
    return module.split(".")[1]


def test_imports_run_down():
    pairs = {(part(module), part(other)) for module, others in IMPORTS.items() for other in others}
    assert [(a, b) for a, b in pairs if a in DEPTH and DEPTH.get(b, 99) < DEPTH[a]] == []
    graphlib.TopologicalSorter({a: [b for it, b in pairs if it == a != b and b in DEPTH] for a, _ in pairs}).prepare()


def test_no_modules_import_each_other():
    graphlib.TopologicalSorter(IMPORTS).prepare()


def test_spark_has_few_doors():
    outside = (module for module in IMPORTS if part(module) != "spark")
    doors = {other for module in outside for other in IMPORTS[module] if part(other) == "spark"}
    assert doors == {"evalstore.spark.sources", "evalstore.spark.join", "evalstore.spark.joint"}


def test_help_loads_no_engine():
    script = "import sys, evalstore.cli.commands; print({'duckdb', 'sqlalchemy', 'numpy'} & set(sys.modules))"
    assert subprocess.check_output([sys.executable, "-c", script], text=True) == "set()\n"


def test_no_two_public_classes_share_a_name():
    trees = (tree for module, tree in TREES.items() if module != "evalstore.keywords")
    names = Counter(node.name for tree in trees for node in tree.body if isinstance(node, ast.ClassDef))
    assert [name for name, count in names.items() if count > 1 and not name.startswith("_")] == []


def test_code_asks_for_traits_and_not_for_names():
    from evalstore.metrics.registry import METRICS
    from evalstore.tasks import TASKS

    known = {*TASKS, *(metric.name for metric in METRICS)}
    tested = [
        (module, node.lineno)
        for module, tree in TREES.items()
        for node in ast.walk(tree)
        if isinstance(node, ast.Compare) and getattr(node.left, "attr", None) in ("name", "task")
        if known & {part.value for part in ast.walk(node) if isinstance(part, ast.Constant)}
    ]
    assert tested == []


def test_help_lists_every_command_under_one_job():
    assert sorted(name for names in JOBS.values() for name in names) == sorted(typer.main.get_command(app).commands)
