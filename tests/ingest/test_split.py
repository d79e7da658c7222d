import pandas as pd
import pytest

from tests.helpers import refused, write

HEADER = "model,day,id,truth,prediction\n"
FIRST = "m,2026-03-01,1,a,a\nn,2026-03-01,1,a,b\nm,2026-03-01,2,b,a\n,,,,\nn,2026-03-01T01:00+01:00,2,b,a\n"
SECOND = "m,2026-03-02,1,a,a\nm,2026-03-02,2,b,b\n"
BY = {"name_from": "model", "at_from": "day"}


def summary(store, runs):
    return [(run.name, run.evaluated_at.day, store.metrics(run).metrics.accuracy, run.retry) for run in runs]


@pytest.mark.slow
def test_a_table_that_grows_or_is_corrected_adds_only_the_runs_that_changed(store):
    runs = store.ingest(write("all.csv", HEADER + FIRST), **BY)
    assert summary(store, runs) == [("m", 1, 0.5, False), ("n", 1, 0, False)]
    runs = store.ingest(write("all.csv", HEADER + SECOND + FIRST.replace("1,a,b", "1,a,a")), **BY)
    assert summary(store, runs) == [("m", 1, 0.5, True), ("n", 1, 0.5, False), ("m", 2, 1, False)]


def test_times_are_read_as_warehouses_write_them(store):
    path = write("all.csv", HEADER + "m,2026-03-01 23:30:00 UTC,1,a,a\nm,2026/03/02,1,a,a\n")
    assert [run.evaluated_at.isoformat() for run in store.ingest(path, **BY)] == [
        "2026-03-01T23:30:00+00:00",
        "2026-03-02T00:00:00+00:00",
    ]


def test_folds_are_tagged_runs_and_retried_as_such(store):
    frame = pd.DataFrame({"fold": [1.0, 2.0, 1.0], "truth": list("abb"), "prediction": list("aba")})
    for retry in (False, True):
        runs = store.ingest(frame, name="cv", tag_from="fold", tag={"seed": 3})
        assert [(dict(run.tags), run.examples, run.retry) for run in runs] == [
            ({"fold": "1", "seed": "3"}, 2, retry),
            ({"fold": "2", "seed": "3"}, 1, retry),
        ]


def test_models_without_ids_are_paired_by_their_own_positions(store):
    source = write("all.csv", "model,truth,prediction\nm,a,a\nn,a,b\nn,b,b\nm,b,b\n")
    assert store.compare(*store.ingest(source, name_from="model")).comparisons[0].paired


def test_a_truth_file_with_the_same_column_is_split_too(store):
    gold = write("gold.csv", "day,id,label\n2026-03-01,1,a\n2026-03-02,1,b\n")
    run = "day,id,model,label\n2026-03-01,1,m,a\n2026-03-02,1,m,a\n"
    assert summary(store, store.ingest(write("p.csv", run), truth_file=gold, **BY)) == [
        ("m", 1, 1, False),
        ("m", 2, 0, False),
    ]
    with refused("gold.csv has no row with day '2026-03-03'"):
        store.ingest(write("p.csv", run + "2026-03-03,1,m,a\n"), truth_file=gold, **BY)


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ("n,2026-03-02,1,,a\n", ["model 'n', day '2026-03-02'", "line 7", "empty truth"]),
        ("m,2026-03-01,1,a,a\n", ["line 7", "repeats the id '1' of line 2"]),
        (",2026-03-02,1,a,a\n", ["line 7", "nothing in 'model'"]),
        ("m,01/02/2026,1,a,a\n", ["line 7", "'01/02/2026' is not a time"]),
        (HEADER, ["line 7", "repeats the header"]),
        ("".join(f"m,2026-03-05T10:{n:02},1,a,a\n" for n in range(40)), ["43 runs", "--query"]),
    ],
)
def test_a_fault_in_one_run_names_its_line_and_stores_none(store, more, words):
    with refused(*words):
        store.ingest(write("all.csv", HEADER + FIRST + more), **BY)
    assert not store.path.exists()


def test_a_file_that_is_overwritten_at_each_step_loses_no_checkpoint(store):
    for step, answer in enumerate("ab"):
        store.ingest(write("m.csv", f"day,truth,prediction\n2026-03-01,a,{answer}\n"), at_from="day", step=step)
    assert store.metrics("m@step=0").metrics.accuracy == 1
