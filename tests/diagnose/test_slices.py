import json
import shlex

import numpy as np
import pandas as pd
import pytest
from scipy.stats import hypergeom
from sklearn.metrics import f1_score, roc_auc_score

from evalstore import Store
from evalstore.diagnose import example_table
from evalstore.stats import search
from tests.db import released
from tests.helpers import cli, close, noisy, refused, write

SIZE = 4000


def world(seed=0):
    rng = np.random.default_rng(seed)
    return pd.DataFrame(
        {
            "id": range(SIZE),
            "truth": rng.choice(list("abc"), SIZE),
            "os": rng.choice(["android", "ios", "it's; web"], SIZE),
            "region": rng.choice(["asia", "europe", "", "america"], SIZE),
            "price": rng.integers(0, 1000, SIZE),
            "text": ["word " * count + chr(0x4E00 + n) for n, count in enumerate(rng.integers(1, 60, SIZE))],
            "row": range(SIZE),
        }
    )


def predicted(data, weak, seed=1, usual=0.9, low=0.5):
    return data.assign(prediction=noisy(data.truth.to_numpy(), np.where(weak, low, usual), seed))


def wheres(result):
    return [dict(row.where) for row in result.slices]


DATA = world()
CROSSING = (DATA.os == "it's; web") & (DATA.region == "")
WEAK = predicted(DATA, CROSSING)


@pytest.fixture(scope="module")
def runs(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("slices") / "store.duckdb")
    frames = {
        "healthy": predicted(DATA, False),
        "crossing": WEAK,
        "two": predicted(DATA, DATA.price.between(100, 249) | (DATA.text.str.len() > 250), seed=2),
        "sorted": predicted(DATA, DATA.row < 400),
        "evenly worse": predicted(DATA, False, seed=3, usual=0.8),
        "better but for one": predicted(DATA, DATA.os == "ios", seed=4, usual=0.99, low=0.9),
    }
    for name, frame in frames.items():
        store.ingest(frame, name=name, slice=["os", "region"], keep=["price", "text", "row"])
    return store


@pytest.mark.slow
def test_a_crossing_is_found_once_with_the_metric_s_own_values(runs):
    found = runs.slices("crossing", discover=True)
    assert wheres(found) == [{"os": "it's; web", "region": ""}]
    (row,), parts = found.slices, (WEAK[CROSSING], WEAK[~CROSSING])
    assert [row.value, row.rest] == close([f1_score(it.truth, it.prediction, average="macro") for it in parts])
    assert row.low < row.value < row.high < row.rest
    listed = json.loads(cli(*shlex.split(row.command)[1:], "--format=json").stdout)
    assert listed["total"] == row.examples == CROSSING.sum()


@pytest.mark.long
def test_ranges_of_numbers_and_of_length_are_round_and_list_their_examples(runs):
    found = runs.slices("two", discover=True, metric="accuracy")
    assert sorted(name for where in wheres(found) for name in where) == ["length(text)", "price"]
    assert {"price": "100 to 249"} in wheres(found)
    assert [runs.examples("two", where=row.where).total for row in found.slices] == [r.examples for r in found.slices]
    assert [note.code for note in runs.slices("two", discover=True, limit=1).notes][-1] == "more_findings"


@pytest.mark.parametrize("name", ["healthy", "sorted"])
def test_luck_and_row_numbers_are_no_findings(runs, name):
    found = runs.slices(name, discover=True)
    assert found.slices == ()
    assert [note.code for note in found.notes] == ["nothing_found", "skipped_columns"]
    assert "'row'" in found.notes[1]


def test_against_a_baseline_a_finding_lost_and_lost_more_than_the_rest(runs):
    (row,) = runs.slices("crossing", baseline="healthy", discover=True, metric="accuracy").slices
    assert dict(row.where) == {"os": "it's; web", "region": ""}
    assert row.low < row.delta == close(row.value - row.baseline_value)
    assert (row.high < 0, row.rest_delta) == (True, 0)
    for name in ("evenly worse", "better but for one"):
        assert runs.slices(name, baseline="healthy", discover=True, metric="accuracy").slices == ()


def test_declared_slices_come_weakest_first_with_a_test_within_each_class(runs):
    rows = runs.slices("crossing", metric="accuracy").slices
    assert len(rows) == 7
    assert [row.value for row in rows] == sorted(row.value for row in rows)
    right, inside = WEAK.truth == WEAK.prediction, WEAK.region == ""
    # The exact test deals each class's mistakes out again among that class's examples.
    chances = [1.0]
    for _, rows_of_class in WEAK.groupby("truth"):
        size, wrong, drawn = len(rows_of_class), (~right[rows_of_class.index]).sum(), inside[rows_of_class.index].sum()
        chances = np.convolve(chances, hypergeom.pmf(np.arange(wrong + 1), size, wrong, drawn))
    exact = chances[(~right[inside]).sum() :].sum()
    assert (dict(rows[0].where), rows[0].verdict) == ({"region": ""}, "worse")
    assert rows[0].p_adjusted == sorted(row.p_adjusted for row in rows)[1]
    assert [rows[0].value, rows[0].rest] == close([right[inside].mean(), right[~inside].mean()])
    assert rows[0].p_adjusted == pytest.approx((7 - 1) * 2 * exact, rel=0.3, abs=0)
    losses = [row.value for row in runs.slices("crossing", metric="fnr[a]", limit=3).slices]
    assert losses == sorted(losses, reverse=True)
    assert len(losses) == 3


def test_declared_slices_against_a_baseline_are_those_of_compare(runs):
    theirs = runs.compare("healthy", "crossing").comparisons[0].slices
    ours = runs.slices("crossing", baseline="healthy").slices
    assert [(dict(it.where), it.value, it.low, it.p_adjusted) for it in ours] == [
        ({it.by: it.value}, it.run_value, it.low, it.p_adjusted)
        for it in sorted(theirs, key=lambda it: (it.delta, -it.examples))
    ]


@pytest.mark.slow
def test_a_few_bad_customers_are_no_finding_but_a_bad_region_is(store):
    rng = np.random.default_rng(0)
    customer = np.repeat(np.arange(200), 20)
    data = DATA.assign(customer=customer, plan=customer % 10 == 0, region=np.array(list("nesw"))[customer // 50])
    few = predicted(data, np.isin(customer, [0, 10, 20]), low=0.0)
    store.ingest(few, name="as rows", keep=["plan"])
    store.ingest(few, name="few", keep=["plan", "customer"], cluster="customer")
    many = predicted(data, data.region == "e", usual=rng.uniform(0.8, 1, 200)[customer], low=0.6)
    store.ingest(many, name="many", keep=["plan", "region"], cluster="customer")
    found = [wheres(store.slices(name, discover=True, metric="accuracy")) for name in ("as rows", "few", "many")]
    assert found == [[{"plan": "true"}], [], [{"region": "e"}]]


def test_a_slice_of_hard_classes_is_not_weak(store):
    data = DATA.assign(truth=np.where((DATA.os == "ios") & (DATA.price < 700), "c", DATA.truth))
    store.ingest(predicted(data, data.truth == "c"), name="run", keep="os")
    for metric in ("accuracy", "balanced_accuracy", "macro_f1", "precision[c]"):
        assert store.slices("run", discover=True, metric=metric).slices == ()


def by_length(seed, weak=None, size=3000):
    """A text's length depends on its class. The model finds each class as often at any length, but for `weak` rows."""
    rng = np.random.default_rng(seed)
    truth = rng.choice(3, size, p=[0.7, 0.2, 0.1])
    length = rng.normal(40 + 25 * truth, 12).clip(1).astype(int)
    recall = np.array([0.92, 0.85, 0.75])[truth] - (0 if weak is None else 0.3 * weak(length))
    prediction = np.where(rng.random(size) < recall, truth, (truth + rng.integers(1, 3, size)) % 3)
    kind = np.where(length > 55, "long", "short")
    return {"truth": truth, "prediction": prediction, "text": ["x" * n for n in length], "kind": kind}


@pytest.mark.long
def test_slices_are_judged_at_the_same_mix_of_classes(store):
    for seed in range(4):
        run = store.ingest(by_length(seed), name="even", keep="text", slice="kind")
        assert store.slices(run, discover=True).slices == ()
        assert {row.verdict for row in store.slices(run).slices} == {"inconclusive"}
    data = by_length(9, lambda length: length > 55)
    run = store.ingest(data, name="weak", keep="text", slice="kind")
    assert wheres(store.slices(run, discover=True, metric="accuracy"))[0]["kind"] == "long"
    (long,) = (row for row in store.slices(run, metric="accuracy").slices if row.name == "kind = long")
    truth, inside, right = data["truth"], data["kind"] == "long", data["truth"] == data["prediction"]
    shared = [label for label in range(3) if (truth[~inside] == label).any()]
    recalls, sizes = zip(
        *((right[~inside & (truth == k)].mean(), (truth[inside] == k).sum()) for k in shared), strict=True
    )
    assert (long.verdict, long.rest_at_same_mix) == ("worse", pytest.approx(np.average(recalls, weights=sizes)))


@pytest.mark.long
@pytest.mark.parametrize("task", ["single-label", "multi-label"])
def test_the_gate_does_not_blame_a_model_for_a_slice_whose_mix_has_changed(store, task):
    def night(day, shares, recall=0.9):
        rng, region = np.random.default_rng(day), np.repeat(["east", "west"], 3000)
        truth = (rng.random(6000) < np.repeat(shares, 3000)).astype(int)
        guess = np.where(rng.random(6000) < np.where(region == "east", recall, 0.9), truth, 1 - truth)
        truth, guess = ([[f"c{it}"] if task == "multi-label" else f"c{it}" for it in side] for side in (truth, guess))
        ids = [f"{day}-{row}" for row in range(6000)]
        return store.ingest(name="prod", task=task, id=ids, truth=truth, prediction=guess, slice={"region": region})

    first = night(1, [0.5, 0.04])
    assert store.check(night(2, [0.04, 0.5]), baseline=first)
    broken = store.check(night(3, [0.04, 0.5], recall=0.75), baseline=first)
    assert "macro_f1 where region = east is no worse" in [rule.rule for rule in broken.rules if not rule.passed]


@pytest.mark.slow
def test_a_macro_average_is_weak_in_a_slice_that_holds_only_the_weak_classes(store):
    truth = np.arange(SIZE) % 40
    data = DATA.assign(truth=truth, family=truth // 10)
    store.ingest(predicted(data, False), name="before", slice="family")
    store.ingest(predicted(data, data.family == 2, low=0.6), name="after", slice="family")
    assert wheres(store.slices("after", discover=True)) == [{"family": "2"}]
    assert wheres(store.slices("after", baseline="before", discover=True)) == [{"family": "2"}]
    assert store.slices("after").slices[0].verdict == "worse"


def test_false_positives_in_one_slice_are_not_put_down_to_its_classes(store):
    truth = (DATA.truth == "a").astype(int)
    flooded = (DATA.os == "ios") & (DATA.price < 500)
    store.ingest(DATA.assign(truth=truth, prediction=np.where(flooded, 1, noisy(truth, 0.9, 0))), name="run", keep="os")
    found = store.slices("run", discover=True)
    assert (found.metric, wheres(found), found.notes) == ("f1", [{"os": "ios"}], ())


@pytest.mark.slow
def test_metrics_of_scores_and_measures(store):
    rng, weak = np.random.default_rng(0), DATA.region == "asia"
    truth = rng.integers(0, 2, SIZE)
    score = 1 / (1 + np.exp(-rng.normal(np.where(weak, 0.3, 2) * (2 * truth - 1), 2)))
    data = DATA.assign(truth=truth, score=score, latency=rng.exponential(np.where(DATA.os == "ios", 3, 1)))
    store.ingest(data, name="run", score="score", keep=["os", "region"], measure="latency")
    (row,) = store.slices("run", discover=True, metric="roc_auc").slices
    assert (dict(row.where), row.value) == ({"region": "asia"}, close(roc_auc_score(truth[weak], score[weak])))
    assert wheres(store.slices("run", discover=True, metric="log_loss")) == [{"region": "asia"}]
    assert wheres(store.slices("run", discover=True, metric="p95[latency]")) == [{"os": "ios"}]
    with refused("grows with a slice's size"):
        store.slices("run", metric="total[latency]")


@pytest.mark.long
@pytest.mark.parametrize(
    ("task", "truth", "wrong"),
    [
        ("multi-label", ["a", "b"], ["a", "c"]),
        ("spans", ["B-P", "O", "B-L"], ["B-P", "B-L", "O"]),
        ("segmentation", "a b c", "a bc"),
        ("ranking", ["x", "y"], ["z", "y"]),
    ],
)
def test_every_task(store, task, truth, wrong):
    data = DATA[:600]
    fails = np.random.default_rng(0).random(600) < np.where(data.os == "ios", 0.6, 0.1)
    frame = data.assign(truth=[truth] * 600, prediction=[wrong if it else truth for it in fails])
    store.ingest(frame[["id", "truth", "prediction", "os", "region"]], task=task, name="run", slice="os", keep="region")
    (found,), declared = store.slices("run", discover=True).slices, store.slices("run").slices
    assert (dict(found.where), found.value, found.rest) == ({"os": "ios"}, declared[0].value, declared[0].rest)


def test_counts_stand_for_their_rows(store):
    merged = WEAK.groupby(["truth", "prediction", "os", "region"]).size().reset_index(name="n")
    store.ingest(merged, name="merged", count="n", keep=["os", "region"])
    store.ingest(WEAK, name="rows", keep=["os", "region"])
    first, second = (store.slices(name, discover=True).slices[0] for name in ("merged", "rows"))
    assert (first.where, first.examples, first.value) == (second.where, second.examples, close(second.value))
    assert first.p_adjusted == pytest.approx(second.p_adjusted, rel=1e-3, abs=0)


def test_a_table_of_counts_is_searched_by_its_examples_and_not_its_rows(store):
    counts = {"truth": list("aaaa"), "prediction": list("abab"), "os": list("xxyy"), "n": [900, 100, 70, 30]}
    store.ingest(pd.DataFrame(counts), count="n", keep="os", name="run")
    assert wheres(store.slices("run", discover=True, metric="accuracy")) == [{"os": "y"}]
    write("costs.csv", "truth,prediction,cost\na,b,10\n")
    (row,) = store.slices("run", discover=True, costs="costs.csv").slices
    assert (row.value, row.rest) == close((3, 1))
    assert store.examples("run", costs="costs.csv", where=row.where).examples[0].value == 10


def test_a_run_counted_on_spark_has_declared_slices_but_no_examples():
    store = Store(released.thaw("evalstore.duckdb"))
    scored, rows = store.metrics("spark", by="part"), store.slices("spark", metric="accuracy").slices
    assert {row.where.part: row.value for row in rows} == {it.value: it.metrics.accuracy for it in scored.slices}
    size, first = scored.run.examples, rows[0]
    assert first.value * first.examples + first.rest * (size - first.examples) == close(scored.metrics.accuracy * size)
    assert first.command is None
    assert {row.rest_delta for row in store.slices("spark", baseline="spark", metric="accuracy").slices} == {0}
    with refused("counted on Spark"):
        store.examples("spark")


def test_a_run_with_no_columns_says_so(store):
    store.ingest(truth=["a", "b"], prediction=["a", "a"], name="bare")
    assert store.slices("bare").notes[0].code == "no_slices"
    assert store.slices("bare", discover=True).notes[0].code == "nothing_to_search"
    store.ingest(DATA[:60].assign(prediction=DATA.truth), name="flawless", keep="os")
    assert store.slices("flawless", discover=True).notes[0].code == "nothing_found"


def test_a_large_table_is_thinned_for_the_tests_and_measured_whole(runs, monkeypatch):
    whole = runs.slices("crossing")
    monkeypatch.setattr(example_table, "MOST_ROWS", SIZE // 2)
    found = runs.slices("crossing", discover=True)
    assert (wheres(found), found.slices[0].examples) == ([{"os": "it's; web", "region": ""}], CROSSING.sum())
    assert "searched_a_sample" in [note.code for note in found.notes]
    assert [it.value for it in runs.slices("crossing").slices] == close([it.value for it in whole.slices])
    assert wheres(runs.slices("healthy", discover=True)) == []


def test_thinning_keeps_a_rare_class(store, monkeypatch):
    monkeypatch.setattr(example_table, "MOST_ROWS", 1000)
    truth, site = np.arange(20_000) < 100, np.arange(20_000) % 2
    store.ingest(truth=truth, prediction=truth & (site == 0), keep={"site": site}, name="r")
    assert wheres(store.slices("r", discover=True, metric="recall")) == [{"site": "1"}]


def test_a_search_in_batches_finds_the_same(runs, monkeypatch):
    whole = runs.slices("two", discover=True)
    monkeypatch.setattr(search, "_CELLS", 50)
    assert runs.slices("two", discover=True).to_dict() == whole.to_dict()
