"""The worked examples in the pages on metrics print what the pages say."""

import re
import shlex

import pytest

from tests.helpers import ROOT, cli, write


@pytest.mark.parametrize("page", ["metrics.md", "scores.md", "costs.md"])
def test_worked_examples(page):
    text = (ROOT / "docs" / page).read_text(encoding="utf-8")
    for name, content in re.findall(r"^`([\w.]+)`:\n\n```csv\n(.*?)^```", text, re.DOTALL | re.MULTILINE):
        write(name, content)
    lines = "".join(re.findall(r"^```console\n(.*?)^```", text, re.DOTALL | re.MULTILINE)).splitlines()
    assert lines
    for line in lines:
        if line.startswith("$ "):
            printed = [row.split() for row in cli(*shlex.split(line)[2:]).stdout.splitlines()]
        else:
            assert line.split() in printed
