"""Conditions on runs, and their order."""

import pytest

from tests.helpers import refused


@pytest.fixture
def sweep(store):
    for name, tags, wrong in (
        ("a", "lr=1e-2 seed=1", 0),
        ("a", "lr=0.01 seed=2", 4),
        ("b", "lr=0.002 accuracy=high", 1),
    ):
        store.ingest(truth=["x"] * 10, prediction=["y"] * wrong + ["x"] * (10 - wrong), name=name, tag=tags.split())
    return store


def test_conditions_and_orders(sweep):
    def ids(**options):
        return [run.id for run in sweep.runs(**options)]

    assert ids(where="lr=0.010") == [1, 2]
    assert ids(where=["seed!=1", "recall[x] >= 0.9"]) == ids(where="tags.accuracy~HI") == [3]
    assert (ids(sort="lr"), ids(sort="seed", reverse=True), ids(sort="accuracy")) == ([3, 2, 1], [3, 2, 1], [1, 3, 2])
    assert next(iter(sweep.runs(metric="recall[x]")[1].metrics.items())) == ("recall[x]", 0.6)
    with refused("needs a metric or a tag, a sign and a value"):
        sweep.runs(where="lr")
    with refused("'rate'"):
        sweep.runs(where="rate>1")


def test_a_group_is_not_flattered_by_dropping_its_worst_seed(sweep):
    assert [group.value for group in sweep.runs(group_by="name", where="accuracy>0.85")] == ["b"]
