import shutil
import subprocess
from pathlib import Path

import pytest

from evalstore import Store
from evalstore.reports.latex import escape
from tests.helpers import cli, need, write

ODD = r"[a]_b & 50% #1 {x} \input{y} ~^ <|> -- é 中 $"
# The mistakes of each run among 200 examples, where each makes those of the one before.
MISTAKES = {"best": 10, "close": 12, ODD: 60}


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    store, truth = Store(tmp_path_factory.mktemp("latex") / "store.duckdb"), ["*a", "b_"] * 100
    for name, wrong in MISTAKES.items():
        for seed in (1, 0):
            prediction = truth[1 : wrong + seed + 1] + truth[wrong + seed :]
            store.ingest(truth=truth, prediction=prediction, name=name, tag={"seed": seed})
    return store


def table(runs, *arguments):
    done = cli(*arguments, "--store", runs.path, "--format", "latex")
    assert done.exit_code == 0, done.stderr
    return done.stdout


def row(text, name):
    return next(line for line in text.splitlines() if line.startswith(f"{escape(name)} &"))


@pytest.mark.slow
def test_the_best_is_bold_and_its_ties_are_marked(runs):
    runs.report(2, 4, 6, metric="accuracy", output="table.tex")
    compared = table(runs, "compare", ODD, "close", "best", "--metric", "accuracy", "--all-pairs")
    for text in (Path("table.tex").read_text(encoding="utf-8"), compared):
        assert r"& \textbf{0.9500} &" in row(text, "best")
        assert r"& 0.9400\rlap{$^\dagger$} &" in row(text, "close")
        assert "& 0.7000 &" in row(text, ODD)


def test_a_run_that_was_not_tested_against_the_best_is_not_called_worse(runs):
    assert "Not tested against the best: close." in table(runs, "compare", ODD, "close", "best")


def test_the_lowest_is_best_where_lower_is_better(runs):
    assert r"& \textbf{0.0525} $\pm$ 0.0035 &" in row(
        table(runs, "runs", "--group-by", "name", "--sort", "micro_fnr"), "best"
    )


@pytest.mark.slow
def test_pdflatex_compiles_every_table_and_users_text_stays_text(runs):
    need(shutil.which("pdflatex") and shutil.which("pdftotext"), "pdflatex and pdftotext are not on PATH")
    commands = [["runs"], ["compare", "best", ODD, "--group-by", "name", "--all-pairs"], ["metrics", ODD]]
    write("tables.tex", "\n".join(table(runs, *command) for command in commands))
    write("paper.tex", r"\documentclass{article}\usepackage{booktabs}\begin{document}\input{tables}\end{document}")
    done = subprocess.run(
        ["pdflatex", "-halt-on-error", "paper.tex"],
        capture_output=True,
        text=True,
        check=False,
        stdin=subprocess.DEVNULL,
        errors="replace",
    )
    assert done.returncode == 0, done.stdout
    text = subprocess.check_output(["pdftotext", "paper.pdf", "-"], text=True)
    assert r"& 50% #1 {x} \input{y}" in text
    assert "[U+4E2D] $" in text
