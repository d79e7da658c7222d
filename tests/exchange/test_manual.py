"""The page on bundles does what it says."""

import re
from pathlib import Path

import duckdb
import pytest

from evalstore.exchange import bundles
from tests.helpers import ROOT, pairs

PAGE = (ROOT / "docs/appendix/bundles.md").read_text(encoding="utf-8")


def test_the_query_needs_no_evalstore(new_store):
    store = new_store()
    for name, answers in (("a", "aa ab b- bb"), ("b", "ab"), ("cut off", "aa")):
        run = store.ingest(name=name, **pairs(answers))
    store.push("shared")
    Path("shared/runs", run.uuid, "manifest.json").unlink()
    (query,) = re.findall(r"^```sql\n(.*?)^```", PAGE, re.S | re.M)
    assert duckdb.connect().sql(query).fetchall() == [("a", 1 / 2), ("b", 0)]


@pytest.mark.parametrize("table", bundles.OWN_TABLES.values(), ids=str)
def test_every_column_is_documented(table):
    assert [name for name in (table.name, *table.c.keys()) if f"`{name}`" not in PAGE] == ["run_id"]
