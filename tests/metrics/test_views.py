"""The SQL views, which other programs read by column name or by place."""

import gzip

import duckdb
import pytest

from evalstore import Store
from tests.db.frozen import FOLDER
from tests.helpers import write


@pytest.mark.parametrize("view", ["run_metrics", "class_metrics"])
def test_the_first_release_s_columns_keep_their_places(view):
    store = Store(write("old.duckdb", gzip.decompress((FOLDER / "0001.duckdb.gz").read_bytes())))
    with duckdb.connect(store.path, read_only=True) as old:
        columns = old.sql(f"FROM {view}").columns
    assert store.sql(f"FROM {view}").columns()[: len(columns)] == columns
