"""An export carries measures, clusters and repeats, and the command that it prints reads them back."""

import shlex

import pytest

from tests.helpers import cli, write

ROWS = """id,epoch,truth,prediction,customer,cost,tokens
q #1,1,a,a,x,0.1,10
q #1,b #2,a,b,x,1e-7,20
q2,1,b,b,y,,10
q2,b #2,b,,y,2.5,30
"""


@pytest.mark.parametrize(("suffix", "more"), [("csv", {}), ("parquet", {"cluster": "customer", "keep": "customer"})])
def test_a_run_comes_back_whole(store, suffix, more):
    run = store.ingest(write("run.csv", ROWS), repeat="epoch", measure=["cost", "tokens"], slice="tokens", **more)
    written = store.export(run, output=f"back.{suffix}")
    assert cli(*shlex.split(written.ingest)[1:]).exit_code == 0
    query = "select example_id, cluster, measures from label_examples where run_id = {} order by 1"
    assert store.sql(query.format(run.id + 1)) == store.sql(query.format(run.id))
    before, after = (store.metrics(name, by="tokens") for name in ("run", "back"))
    assert (after.measures, after.slices, after.run.test_set) == (before.measures, before.slices, run.test_set)
