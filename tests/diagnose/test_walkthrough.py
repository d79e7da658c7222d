import re
import runpy
import shlex

import pandas as pd

from tests.helpers import ROOT, cli, write


def test_the_manual_s_loop_prints_what_the_page_shows(monkeypatch):
    monkeypatch.setenv("COLUMNS", "120")
    blocks = re.findall(r"^```\w+\n(.*?)^```", (ROOT / "docs/errors.md").read_text(encoding="utf-8"), re.S | re.M)
    topics = {text: topic for topic, text in runpy.run_path(str(write("tickets.py", blocks[0])))["TEXTS"].items()}
    for line in "".join(blocks[1:]).splitlines():
        if line.startswith("$ evalstore truth"):
            review = pd.read_csv("review.csv")
            review.assign(truth=review.text.str.partition(": ")[2].map(topics)).to_csv("review.csv", index=False)
        if line.startswith("$ "):
            printed = [row.split() for row in cli(*shlex.split(line)[2:]).stdout.splitlines()]
        else:
            assert line.split() in printed
