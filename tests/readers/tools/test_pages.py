"""The worked examples in the pages about other tools' files run, and print what the pages show."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from tests.helpers import ROOT, cli, write

FIXTURES = Path(__file__).parent / "fixtures"
FILES = {
    "generated.jsonl": "lm_eval/generated.jsonl",
    "predictions.txt": "fasttext/single_all.txt",
    "test.txt": "fasttext/single_test.txt",
}


@pytest.mark.parametrize("name", ["harness-logs", "api-batches", "other-tools"])
def test_the_worked_example(name):
    page = (ROOT / f"docs/{name}.md").read_text(encoding="utf-8")
    for target, fixture in FILES.items():
        shutil.copy(FIXTURES / fixture, target)
    for target, content in re.findall(r"^`([\w.]+)`[^\n]*:\n\n```\w+\n(.*?)^```", page, re.S | re.M):
        write(target, content)
    (session,) = re.findall(r"^```console\n(.*?)^```", page, re.S | re.M)
    assert not session.splitlines()[-1].startswith("$")
    for line in session.splitlines():
        if line.startswith("$ "):
            printed = [row.split() for row in cli(*shlex.split(line)[2:]).stdout.splitlines()]
        else:
            assert any(row[: len(line.split())] == line.split() for row in printed), line
