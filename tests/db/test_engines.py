"""A store that one DuckDB wrote opens under the other. OTHER_DUCKDB is a folder that has the other installed."""

import json
import os
import subprocess
import sys

import duckdb
import pytest

from tests.helpers import finish, need, start, write


@pytest.mark.slow
def test_each_reads_and_extends_what_the_other_wrote(store):
    need(os.environ.get("OTHER_DUCKDB"), "`make test-slow` installs the other DuckDB")
    other = os.environ | {"PYTHONPATH": os.environ["OTHER_DUCKDB"]}
    version = subprocess.check_output([sys.executable, "-c", "import duckdb; print(duckdb.__version__)"], env=other)
    assert version.decode()[0] != duckdb.__version__[0]

    def there(*words):
        code, out, err = finish(start(*words, "--format", "json", env=other))
        assert code == 0, err
        return json.loads(out)

    there("ingest", write("old.csv", "id,truth,prediction\n1,a,a\n2,b,a\n3,b,b\n4,a,b\n"))
    store.ingest(write("new.csv", "id,truth,prediction\n1,a,a\n2,b,b\n3,b,b\n4,a,b\n"))
    store.compact()
    there("tag", "new", "k=v")
    for found in (there("compare", "old", "new"), store.compare("old", "new").to_dict()):
        (compared,) = found["comparisons"]
        assert (compared["pairing"], compared["fixed"], compared["run"]["tags"]) == ("full", 1, {"k": "v"})
    store.backup("copy.duckdb")
    query = "SELECT accuracy FROM run_metrics"
    assert there("sql", query, "--store", "copy.duckdb") == [{"accuracy": 0.5}, {"accuracy": 0.75}]
