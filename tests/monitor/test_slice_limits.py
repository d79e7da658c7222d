"""`check --by`."""

from tests.helpers import refused


def ingest(store, wrong_in_south, name="m"):
    """200 examples in the north, 100 in the south, and 5 on an island, which are all wrong."""
    region = ["north"] * 200 + ["south"] * 100 + ["island"] * 5
    prediction = ["a"] * 200 + ["b"] * wrong_in_south + ["a"] * (100 - wrong_in_south) + ["b"] * 5
    columns = {"region": region, "tiny": [str(n // 10) for n in range(305)]}
    return store.ingest(truth=["a"] * 305, prediction=prediction, slice=columns, name=name)


def test_a_limit_holds_in_each_slice_that_is_not_small(store):
    run = ingest(store, 20)
    assert store.check(run, min={"accuracy": 0.9})
    whole, south = store.check(run, min={"accuracy": 0.9}, by="region").rules
    assert (whole.passed, south.passed) == (True, False)
    assert south.reason.startswith("accuracy is 0.8000 where region is 'south' (100 examples), which is under")
    assert store.history().series[0].status.reason == "limit"
    passed = store.check(run, min={"accuracy": 0.8}, by="region")
    assert passed
    assert "Left out: 1 that have under 30 examples" in passed.rules[1].reason


def test_slices_that_are_all_small_decide_nothing_and_a_mistyped_column_stops(store):
    run = ingest(store, 0)
    assert not store.check(run, min={"accuracy": 0.9}, by="tiny").decided
    with refused("region"):
        store.check(run, min={"accuracy": 0.9}, by="regoin")


def test_so_does_a_largest_drop(store):
    before, after = ingest(store, 0), ingest(store, 4)
    assert store.check(after, baseline=before, max_drop={"accuracy": 0.03})
    (failed,) = [
        it
        for it in store.check(after, baseline=before, max_drop={"accuracy": 0.03}, by="region").rules
        if not it.passed
    ]
    assert "from 1.0000 to 0.9600" in failed.reason


def test_a_slice_s_drop_is_taken_on_the_examples_that_the_runs_share(store):
    def run(size, wrong=0):
        prediction = ["a" if wrong <= n < 200 else "b" for n in range(size)]
        regions = {"region": ["north", "south"] * (size // 2)}
        return store.ingest(id=range(size), truth=["a"] * size, prediction=prediction, slice=regions, name="m")

    limit = {"baseline": run(200), "max_drop": {"accuracy": 0.02}, "by": "region"}
    assert store.check(run(240), **limit)
    reasons = [rule.reason for rule in store.check(run(240, wrong=10), **limit).rules if "region is" in rule.rule]
    assert [it[:35] for it in reasons] == ["accuracy went from 1.0000 to 0.9500"] * 2
