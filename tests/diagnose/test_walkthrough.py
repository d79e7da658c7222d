import re
import runpy
import shlex

from tests.helpers import ROOT, cli, write


def test_the_manual_s_loop_prints_what_the_page_shows(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/errors.md").read_text(encoding="utf-8"), re.S | re.M)
    script, review = (text for text in blocks if not text.startswith("$"))
    runpy.run_path(str(write("tickets.py", script)))
    for line in "".join(text for text in blocks if text.startswith("$")).splitlines():
        if line.startswith("$ evalstore truth"):
            runpy.run_path(str(write("review.py", review)))
        if line.startswith("$ "):
            printed = [row.split() for row in cli(*shlex.split(line)[2:]).stdout.splitlines()]
        else:
            assert line.split() in printed
