"""The expected cost, from a table of what each mistake costs."""

import numpy as np
import pandas as pd
import pytest

from tests.helpers import close, refused, write

FRAUD = {
    "truth": ["fraud", "fraud", "ok", "ok", "fraud"],
    "prediction": ["ok", "fraud", "fraud", "ok", None],
    "count": [2, 3, 5, 89, 1],
    "slice": {"shop": list("xyxyy")},
}
COSTS = {("fraud", "ok"): 100, ("ok", "fraud"): 2}


@pytest.fixture
def run(store):
    return store.ingest(**FRAUD, name="run")


def codes(result):
    return [note.code for note in result.notes]


def test_listed_pairs_cost_what_the_table_says_and_other_mistakes_one(store, run):
    found = store.metrics(run, costs=COSTS, by="shop", intervals=True, resamples=200)
    assert found.metrics.expected_cost == close((2 * 100 + 5 * 2 + 1) / 100)
    assert [part.metrics.expected_cost for part in found.slices] == close([210 / 7, 1 / 93])
    assert 0 <= found.intervals["expected_cost"][0] < 2.11 < found.intervals["expected_cost"][1]
    assert "unanswered_cost" in codes(found)
    # The value belongs to the table, so another table must not meet a kept one.
    other = store.metrics(run, costs={("fraud", None): 7, ("ok", "ok"): -1})
    assert other.metrics.expected_cost == close((2 + 5 + 7 - 89) / 100)
    assert "expected_cost" not in store.metrics(run).metrics


def test_a_table_reads_the_same_however_it_was_saved(store, run):
    frame = pd.DataFrame({"truth": ["fraud", "ok"], "prediction": ["ok", "fraud"], "cost": [100, 2.5]})
    saved = write("costs.csv", "\ufeffTruth;Prediction;Cost\r\nfraud ;ok;100\r\n;;\r\nok;fraud;2,5\r\n")
    for costs in (frame, saved):
        assert store.metrics(run, costs=costs).metrics.expected_cost == close(2.135)


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("truth,prediction,price\nfraud,ok,1\n", "needs the columns truth, prediction and cost"),
        ("truth,prediction,cost\nfraud,ok,$5\n", "line 2, has the cost '$5'"),
        ("truth,prediction,cost\nfraud,ok,nan\n", "line 2, has the cost 'nan'"),
        ("truth,prediction,cost\nfraud,ok,1\nfraud,ok,2\n", "line 3, gives the truth 'fraud'"),
        ("truth;prediction;cost\nfraud;ok;1.000\nok;fraud;2,5\n", "line 2, has the cost '1.000', which could be"),
        ("truth,prediction,cost\n,ok,1\n", "has no truth"),
        ("truth,prediction,cost\nFraud,ok,100\n", "but the class is 'fraud'"),
        ("truth,prediction,cost\n1,0,100\n", "No label in --costs is a class"),
    ],
)
def test_a_table_that_would_mislead_is_refused(store, run, text, words):
    with refused(words):
        store.metrics(run, costs=write("costs.csv", text))


def test_the_threshold_is_the_cheapest_of_all(store):
    rng = np.random.default_rng(0)
    truth = rng.random(300) < 0.2
    score = np.round(rng.beta(2 + 2 * truth, 4), 2)
    run = store.ingest(truth=truth.astype(int), score=score, name="run")
    costs = {(1, 0): 10, (0, 1): 1.5, (1, 1): 0.25}

    def cost(threshold):
        flagged = score >= threshold
        return np.mean(10 * (truth & ~flagged) + 1.5 * (~truth & flagged) + 0.25 * (truth & flagged))

    found = store.thresholds(run, costs=costs)
    assert [point.expected_cost for point in found.curve] == close([cost(point.threshold) for point in found.curve])
    assert found.best.expected_cost == close(min(map(cost, score)))
    rescored = store.metrics(run, threshold=found.best.threshold, costs=costs)
    assert rescored.metrics.expected_cost == close(found.best.expected_cost)


def test_it_can_be_cheapest_to_flag_nothing(store):
    run = store.ingest(truth=[0, 1, 0], score=[0.9, 0.6, 0.1], name="run")
    best = store.thresholds(run, costs={(0, 1): 50}).best
    assert (best.threshold > 0.9, best.recall, best.expected_cost) == (True, 0, close(1 / 3))


@pytest.mark.slow
def test_compare_and_check_find_the_run_that_is_more_accurate_but_dearer(store):
    truth = ["fraud"] * 40 + ["ok"] * 160
    store.ingest(truth=truth, prediction=["fraud"] * 70 + ["ok"] * 130, name="wary")
    store.ingest(truth=truth, prediction=["fraud"] * 25 + ["ok"] * 175, name="lax")
    found = store.compare("wary", "lax", costs=COSTS)
    (lax,) = found.comparisons
    assert (found.metric, lax.verdict) == ("expected_cost", "worse")
    assert [lax.baseline_value, lax.value] == close([30 * 2 / 200, 15 * 100 / 200])
    assert store.check("wary", costs=COSTS, max={"expected_cost": 1})
    failed = [rule.rule for rule in store.check("lax", costs=COSTS, baseline="wary").rules if not rule.passed]
    assert any("expected_cost" in rule for rule in failed)
    with refused("--costs has no bearing on accuracy"):
        store.compare("wary", "lax", costs=COSTS, metric="accuracy")
    with refused("needs a table of costs"):
        store.check("lax", max={"expected_cost": 1})


def test_a_batch_checks_again_when_its_table_changes(store):
    write("job/runs/model.csv", "truth,prediction\nfraud,ok\nok,ok\n")
    rules = 'costs = "costs.csv"\nmax = { expected_cost = 1 }'
    config = write("job/batch.toml", f'[[job]]\nfiles = "runs/{{name}}.csv"\n[job.check]\n{rules}\n')
    for cost in (2, 3):
        write("job/costs.csv", f"truth,prediction,cost\nfraud,ok,{cost}\n")
        store.batch(config)
    assert [row.passed for row in store.sql("select passed from checks order by check_id")] == [True, False]
