"""Laws that hold for every metric in the registry, on whichever kinds of run it applies to."""

import numpy as np
import pytest

from evalstore import Store
from evalstore.metrics.names import all_specs
from tests.helpers import close, noisy

pytestmark = pytest.mark.xdist_group("laws")

SIZE = 60
SPECS = [
    *all_specs(measures=["cost"], costs=()),
    *(spec for spec in all_specs((), asked_ks=[2]) if spec.metric.on_request),
]


def single_label(rng, names):
    truth = rng.choice(3, SIZE, p=[0.5, 0.3, 0.2])
    scores = rng.dirichlet([1, 1, 1], SIZE) * 0.7 + np.eye(3)[noisy(truth, 0.7, 1)] * 0.3
    columns = {
        "truth": [names[i] for i in truth],
        "prediction": [names[i] for i in noisy(truth, 0.7, 2)[:-3]] + [None] * 3,
        "measure": rng.random(SIZE),
        "score": scores,
    }
    return columns, {"classes": names, "positive": names[0]}


def ordinal(rng, names):
    """Only the distances between its labels matter."""
    truth = rng.choice(4, SIZE)
    return {"truth": truth + len(names[0]), "prediction": np.array(noisy(truth, 0.7, 2)) + len(names[0])}, {}


def multi_label(rng, names):
    sides = {
        side: [[name for name in names if rng.random() < 0.45] for _ in range(SIZE)] for side in ("truth", "prediction")
    }
    return sides, {"task": "multi-label"}


def spans(rng, names):
    tags = ["O", *(f"{prefix}-{name}" for name in names for prefix in "BI")]
    lengths = rng.integers(1, 6, SIZE)
    return {side: [list(rng.choice(tags, n)) for n in lengths] for side in ("truth", "prediction")}, {"task": "spans"}


def ranking(rng, names):
    def items(most):
        return [f"{names[0]}{item}" for item in rng.permutation(14)[: rng.integers(1, most)]]

    return {"truth": [items(6) for _ in range(SIZE)], "prediction": [items(13) for _ in range(SIZE)]}, {
        "task": "ranking"
    }


@pytest.fixture(scope="module")
def variants(tmp_path_factory):
    store, rng = Store(tmp_path_factory.mktemp("laws") / "store.duckdb"), np.random.default_rng(0)
    weights = rng.integers(1, 5, SIZE)
    found = []
    for make in (single_label, ordinal, multi_label, spans, ranking):

        def metrics(rows, names=("a", "b", "c"), make=make, **more):
            columns, options = make(np.random.default_rng(1), list(names))
            picked = {name: [values[row] for row in rows] for name, values in columns.items()}
            asked = {}
            if "measure" in picked:
                picked["measure"] = {"cost": picked["measure"]}
                asked = {"k": 2, "costs": {(names[0], names[1]): 0.25}}
            return store.metrics(store.ingest(**picked, **options, **more, name="run"), beta=3, **asked).metrics

        every = range(SIZE)
        found.append(
            {
                "plain": metrics(every),
                "shuffled": metrics(rng.permutation(SIZE)),
                "respelled": metrics(every, ["zèbre", "50%", "007"]),
                "weighted": metrics(every, weight=weights),
                "counted": metrics(every, count=weights),
                "repeated": metrics(np.repeat(every, weights)),
            }
        )
    return found


@pytest.mark.parametrize("spec", SPECS, ids=lambda spec: spec.name)
def test_laws(variants, spec):
    kinds = [
        {key: values[spec.name] for key, values in kind.items()}
        for kind in variants
        if kind["plain"].get(spec.name) is not None
    ]
    assert kinds, "no kind of run has this metric"
    for value in kinds:
        assert spec.metric.low <= value["plain"] <= spec.metric.high
        assert value["shuffled"] == close(value["plain"])
        assert value["respelled"] == close(value["plain"])
        assert value["weighted"] == close(value["repeated"])
        assert value["counted"] == close(value["repeated"])
    assert any(value["weighted"] != close(value["plain"]) for value in kinds)
