import csv
import math
from pathlib import Path

import pytest

from evalstore import Store
from tests.helpers import cli, close, refused, write

OLD = """id,truth,prediction,confidence,region,text
1,cat,cat,0.9,east,A purring cat
2,cat,cat,0.8,west,=1+1
3,dog,cat,0.6,west,Ünder the DOG
4,dog,dog,0.7,,100% dog
5,bird,dog,0.5,east,tweet
6,bird,bird,0.9,west,
"""
NEW = """id,truth,prediction,confidence,region,text
6,bird,,,west,
5,bird,cat,0.95,east,tweet
4,dog,dog,0.4,,100% dog
3,dog,dog,0.6,west,Ünder the DOG
2,cat,dog,0.7,west,=1+1
1,cat,cat,0.99,east,A purring cat
"""


@pytest.fixture(scope="module")
def pets(tmp_path_factory):
    folder = tmp_path_factory.mktemp("pets")
    store = Store(folder / "store.duckdb")
    files = [write(folder / "old.csv", OLD), write(folder / "new.csv", NEW)]
    store.ingest(files, confidence="confidence", slice="region", keep="text")
    return store


def ids(result):
    assert result.total == len(result.examples)
    return "".join(example.id for example in result.examples)


def test_confident_mistakes_come_first_and_narrow_hits_before_sure_ones(pets):
    assert ids(pets.examples("new")) == "526431"
    first = pets.examples("new", only="wrong", limit=1)
    assert first.total == 3
    assert first.to_dict()["examples"] == [
        {"id": "5", "truth": "bird", "prediction": "cat", "baseline_prediction": None}
        | {"columns": {"region": "east", "text": "tweet"}, "right": False, "change": None}
        | {"value": 0, "baseline_value": None, "confidence": 0.95, "count": 1}
    ]


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"where": {"truth": "bird", "prediction": "cat"}}, "5"),
        ({"where": ["truth=cat", "truth=bird"], "only": "right"}, "1"),
        ({"where": "prediction="}, "6"),
        ({"where": {"Region": None}}, "4"),
        ({"where": "id=2 to 3"}, "23"),
        ({"where": "length(text)=0 to 4"}, "26"),
        ({"search": "ünder the dog"}, "3"),
        ({"search": "%"}, "4"),
        ({"baseline": "old", "only": "broken"}, "26"),
        ({"baseline": "old", "only": "improved"}, "3"),
        ({"baseline": "old", "where": "baseline_prediction=dog"}, "54"),
    ],
)
def test_filters(pets, options, expected):
    assert ids(pets.examples("new", **options)) == expected


def test_slips_are_named(pets):
    with refused("no column 'regoin'", "'region'"):
        pets.examples("new", where="regoin=west")
    with refused("no class 'brid'", "'bird'"):
        pets.examples("new", where="truth=brid")
    with refused("--only broken needs a --baseline"):
        pets.examples("new", only="broken")
    with refused("is a store"):
        pets.examples("new", output=pets.path)
    found = pets.examples("new", where="region=West")
    assert found.total == 0
    assert "Did you mean 'west'" in found.notes[0]


def test_the_file_holds_all_that_match_and_keeps_text_inert(pets):
    done = cli("examples", "new", "--baseline=old", "--only=broken", "--limit=1", "-o", "out.csv", "--store", pets.path)
    assert "Wrote all 2 to out.csv" in done.stdout
    first, second = csv.DictReader(Path("out.csv").read_text().splitlines())
    expected = {"id": "2", "prediction": "dog", "baseline_prediction": "cat", "change": "broken", "region": "west"}
    expected |= {"text": "'=1+1", "value": "0.0", "baseline_value": "1.0", "confidence": "0.7"}
    assert expected.items() <= first.items()
    assert second["id"] == "6"


def test_an_export_of_changes_has_slices_and_values_after_the_earlier_columns(pets):
    pets.compare("old", "new", export="changed.csv")
    assert Path("changed.csv").read_text().splitlines()[:2] == [
        "run,id,change,truth,baseline_prediction,prediction,text,region,baseline_value,value",
        "new,6,broken,bird,bird,,,west,1.0,0.0",
    ]


def test_a_per_example_metric_orders_by_its_losses_and_counts_partial_changes(store):
    for name, scores in (("a", [0.9, 0.6, 0.4, 0.2]), ("b", [0.6, 0.7, 0.1, 0.2])):
        store.ingest(truth=[1, 1, 1, 0], score=scores, name=name)
    worse = store.examples("b", baseline="a", metric="log_loss", only="worsened")
    assert [(it.id, it.change, it.value) for it in worse.examples] == [
        ("3", "worsened", close(-math.log(0.1))),
        ("1", "worsened", close(-math.log(0.6))),
    ]
    (compared,) = store.compare("a", "b", metric="log_loss").comparisons
    assert (compared.fixed, compared.broken, compared.improved, compared.worsened) == (0, 0, 1, 2)
    with refused("no text to search"):
        store.examples("a", search="x")


def test_spans_change_by_the_mistakes_that_the_metric_counts(store):
    truth = ["B-P O B-P O O O O", "B-P O B-L O B-L O O", "B-P O O O O O O"]
    a = ["B-P O O O O O O", "O O O O O O O", "B-P O O O O O B-L"]
    b = ["O O B-L O B-L O B-L", "O O B-L O O O O", "B-P O O O B-L O B-L"]
    for name, tags in (("a", a), ("b", b)):
        store.ingest(truth=[t.split() for t in truth], prediction=[t.split() for t in tags], task="spans", name=name)

    def moved(only, metric=None):
        return ids(store.examples("b", baseline="a", only=only, metric=metric))

    assert (moved("broken"), moved("worsened"), moved("improved")) == ("", "13", "2")
    assert moved("worsened", "micro_recall") == "1"
    assert (moved("improved", "recall[P]"), moved("improved", "recall[L]")) == ("", "2")
    assert ids(store.examples("b", where={"truth": "P", "prediction": "P"})) == "3"


@pytest.mark.slow
def test_a_query_is_judged_by_the_metric_asked_for(store):
    write("q.qrels", "q 0 best 3\nq 0 fair 1\nr 0 x 1\n")
    write("a.run", "q Q0 best 1 2 s\nq Q0 fair 2 1 s\nr Q0 y 1 2 s\nr Q0 x 2 1 s\n")
    write("b.run", "q Q0 fair 1 2 s\nq Q0 best 2 1 s\nr Q0 x 1 2 s\n")
    store.ingest(["a.run", "b.run"], truth_file="q.qrels", task="ranking")
    for metric, fixed, broken in (("map", "r", ""), ("ndcg_at_10", "r", "q"), ("recall_at_10", "", "")):
        (compared,) = store.compare("a", "b", metric=metric).comparisons
        assert (compared.fixed, compared.broken, compared.worsened) == (len(fixed), len(broken), len(broken))
        assert ids(store.examples("b", baseline="a", metric=metric, only="broken")) == broken
    assert ids(store.examples("a", metric="precision_at_10", only="right")) == "rq"
    assert ids(store.examples("b", metric="ndcg_at_10", only="wrong")) == "q"
    assert ids(store.examples("a", where="prediction=y")) == ids(store.examples("a", search="X")) == "r"


def test_label_sets_and_words(store):
    store.ingest(truth=[["a", "b"], ["a"], []], prediction=[["a"], ["b", "c"], []], task="multi-label", name="sets")
    assert [(it.id, it.value) for it in store.examples("sets").examples] == [("2", 0), ("1", close(2 / 3)), ("3", 1)]
    assert ids(store.examples("sets", where="prediction=b")) == "2"
    store.ingest(truth=["un do", "re do it"], prediction=["un do", "redo it"], task="segmentation", name="words")
    assert ids(store.examples("words", search="redoit", where="truth=do", only="wrong")) == "2"


def test_partly_shared_runs_list_what_compare_counts(store):
    truth = ["a", "b"] * 20
    store.ingest(id=range(40), truth=truth, prediction=truth, name="old")
    store.ingest(id=range(2, 42), truth=["b", *truth[1:]], prediction=["a"] * 40, name="new")
    store.ingest(id=range(100, 140), truth=truth, prediction=truth, name="other")
    found = store.examples("new", baseline="old", only="broken")
    assert found.total == store.compare("old", "new").comparisons[0].broken == 19
    assert [note.code for note in found.notes] == ["shared_examples"]
    with refused("can't be matched", "0 are shared"):
        store.examples("other", baseline="old")


def test_a_counted_row_counts_as_its_examples(store):
    store.ingest(truth=["a", "a", "b"], prediction=["a", "b", "a"], count=[90, 3, 7], name="run")
    found = store.examples("run", only="wrong")
    assert (found.total, [it.count for it in found.examples]) == (10, [7, 3])
