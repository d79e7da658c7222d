"""The files that the manual shows are read as it says, and bring no false warning."""

import re
import shlex
from pathlib import Path

import pytest

from evalstore.demo import write_nights, write_sweep
from tests.helpers import ROOT, cli, write

PAGES = {path.name: path.read_text(encoding="utf-8") for path in [ROOT / "README.md", *ROOT.glob("docs/*.md")]}
FILES = {
    page: re.findall(r"^`([\w.-]+)`[^\n]*:\n\n```\w+\n(.*?)^```", text, re.S | re.M) for page, text in PAGES.items()
}
# Some examples lack an answer on purpose, and are told so.
GAPS = "unanswered|requests? failed"


def commands(page):
    """Each command of a page, with the lines that it is shown to print."""
    for block in re.findall(r"^```(?:console|sh)\n(.*?)^```", PAGES[page].replace("\\\n", ""), re.S | re.M):
        for command, shown in re.findall(
            r"^(?:\$ )?evalstore ([^\n]*)\n((?:(?!\$ |evalstore )[^\n]*\n)*)", block, re.M
        ):
            if command.count('"') % 2 == 0:
                yield shlex.split(command, comments=True), shown.splitlines()


@pytest.mark.parametrize("page", sorted(page for page in PAGES if FILES[page] and "evalstore ingest" in PAGES[page]))
def test_a_clean_example_brings_no_warning(page):
    for name, content in FILES[page]:
        write(name, content)
    for words, shown in commands(page):
        files = [
            word for word in words if re.fullmatch(r"[\w/*-]+(/|\.(csv|jsonl?|txt|conll|run|qrels|parquet))", word)
        ]
        if words[0] in ("ingest", "truth") and files and all(Path(file).exists() for file in files):
            done = cli(*words)
            assert done.exit_code == 0, (words, done.output)
            warnings = [" ".join(text.split()) for text in done.stderr.split("warning:")[1:]]
            assert [text for text in warnings if not re.search(GAPS, text)] == []
        elif page in ("input.md", "free-text.md", "databases.md") and words[0] == "metrics":
            assert set(shown) <= {" ".join(row.split()) for row in cli(*words).stdout.splitlines()}


@pytest.mark.slow
def test_the_demo_s_files_bring_no_warning(store):
    write_nights(Path("nights"))
    write_sweep(Path("sweep.csv"))
    one_run = "select * from source qualify dense_rank() over (order by model, seed) = 1"
    runs = [
        *store.ingest(sorted(ROOT.glob("evalstore/demo/digits/*.csv")), score="p_*", slice="ink"),
        store.ingest(max(Path("nights").iterdir()), slice="region"),
        store.ingest("sweep.csv", query=one_run, score="p_*", slice="channel", measure="latency_ms"),
    ]
    assert [run.warnings for run in runs] == [()] * 7
