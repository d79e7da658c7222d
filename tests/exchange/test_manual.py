"""The pages on teams and bundles do what they say."""

import re
import shlex
from pathlib import Path

import duckdb
import pytest

from evalstore import Store
from evalstore.exchange import bundles
from tests.helpers import ROOT, cli, pairs, write


def blocks(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / "docs" / page).read_text(encoding="utf-8"), re.S | re.M)


@pytest.mark.slow
def test_two_people_and_a_job_get_one_report(tmp_path, monkeypatch):
    files = dict(zip(("gold.csv", "keywords.csv", "bert.csv", "fix.csv"), blocks("teams.md", "csv"), strict=True))
    for person, session in zip(("first", "second", "first"), blocks("teams.md", "console"), strict=True):
        for name, content in files.items():
            write(tmp_path / person / name, content)
        monkeypatch.chdir(tmp_path / person)
        for line in session.splitlines():
            if line.startswith("$ "):
                shown = cli(*shlex.split(line)[2:])
                assert shown.exit_code == 0, shown.output
            else:
                assert line in shown.stdout
    write(tmp_path / "job/incoming/prod/2026-03-01.csv", files["bert.csv"])
    assert (
        Store(tmp_path / "job/ci.duckdb")
        .batch(write(tmp_path / "job/nightly.toml", *blocks("teams.md", "toml")))
        .passed
    )
    for person in ("first", "second"):
        (store := Store(tmp_path / person / "evalstore.duckdb")).pull("../shared")
        assert {run.name: run.metrics.accuracy for run in store.runs()} == {"keywords": 3 / 4, "bert": 1, "prod": 1}


def test_the_query_needs_no_evalstore(new_store):
    store = new_store()
    for name, answers in (("a", "aa ab b- bb"), ("b", "ab"), ("cut off", "aa")):
        run = store.ingest(name=name, **pairs(answers))
    store.push("shared")
    Path("shared/runs", run.uuid, "manifest.json").unlink()
    assert duckdb.connect().sql(*blocks("bundles.md", "sql")).fetchall() == [("a", 1 / 2), ("b", 0)]


@pytest.mark.parametrize("table", bundles.OWN_TABLES.values(), ids=str)
def test_every_column_is_documented(table):
    page = (ROOT / "docs/bundles.md").read_text(encoding="utf-8")
    assert [name for name in (table.name, *table.c.keys()) if f"`{name}`" not in page] == ["run_id"]
