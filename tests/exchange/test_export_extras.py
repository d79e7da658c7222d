"""An export carries measures, clusters and repeats, and the command that it prints reads them back."""

import shlex

import pytest

from evalstore import Store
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
    before, after = (store.metrics(number, by="tokens") for number in (run.id, run.id + 1))
    assert (after.measures, after.slices, after.run.test_set) == (before.measures, before.slices, run.test_set)


def test_the_printed_command_keeps_name_experiment_time_and_tags(store):
    known = {"name": "-it's a run", "experiment": "a b", "at": "2026-03-01T04:05:06.789+01:00"}
    run = store.tag(store.ingest(truth=["a"], prediction=["a"], tag={"lr": "1e-3"}, **known), {"note": "x=$HOME; y"})
    assert cli(*shlex.split(store.export(run, "out.csv").ingest)[1:], "--store", "other.duckdb").exit_code == 0
    (again,) = Store("other.duckdb").runs()
    assert [getattr(again, key) for key in ("name", "experiment", "evaluated_at", "tags")] == [
        run.name,
        run.experiment,
        run.evaluated_at,
        {"lr": "1e-3", "note": "x=$HOME; y"},
    ]
