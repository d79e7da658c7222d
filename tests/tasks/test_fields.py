"""Structured output, field by field."""

import json
from collections import Counter

import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from tests.helpers import cli, refused

KEYS = st.sampled_from(["a", "B", "b", "total due", 'q"x', "c[0]", "é", "7"])
VALUES = st.recursive(
    st.sampled_from([None, 1, 1.0, 2.5, True, "x", "it's", ""]),
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(KEYS, inner, max_size=3),
    max_leaves=6,
)
OBJECTS = st.dictionaries(KEYS, VALUES, max_size=3)


def items(value, path=()):
    if isinstance(value, dict):
        return sum((items(it, (*path, key)) for key, it in value.items()), Counter())
    if isinstance(value, list):
        return sum((items(it, path) for it in value), Counter())
    return Counter() if value is None else Counter([(".".join(path), isinstance(value, bool), value)])


@given(st.lists(st.tuples(OBJECTS, OBJECTS), max_size=4))
@example([({"weight [kg]": [1], 'a."b"': {"\\": 2}}, {"weight [lb]": [1]})])
def test_counts_are_those_of_the_definition(scored, rows):
    rows = [*rows, ({"a": 1}, {"a": 1})]
    expected = {}
    for true, predicted in ((items(a), items(b)) for a, b in rows):
        for place, found in enumerate((true & predicted, predicted - true, true - predicted)):
            for (path, *_), times in found.items():
                expected.setdefault(path, [0, 0, 0])[place] += times
    found = scored(truth=[a for a, _ in rows], prediction=[json.dumps(b) for _, b in rows], task="fields")
    assert {row.label: [row.tp, row.fp, row.fn] for row in found.classes} == expected


@pytest.mark.parametrize(
    "answer",
    [
        'Sure!\n```json\n{"n": 12.50, "ok": true}\n```\nAnything else {name}?',
        'I think {n} is:\n{"n": 1.25e1, "ok": true, "none": null}',
        "{'n': 12.5, 'ok': True, 'none': None}",
        '{"n": " 12.5", "ok": true}',
    ],
)
def test_the_object_is_found_in_an_answer(scored, answer):
    assert scored(truth=[{"n": 12.5, "ok": True}], prediction=[answer], task="fields").metrics.micro_f1 == 1


def test_a_cut_answer_is_none_and_a_bad_truth_is_refused(scored):
    found = scored(truth=[{"a": 1}, {"a": 1}], prediction=['{"a": 1, "b": {"c": 2}', "{}"], task="fields")
    assert (found.run.unanswered, found.metrics.micro_recall) == (1, 0)
    with refused("row 2", "is no JSON object"):
        scored(truth=['{"a": 1}', "[1]"], prediction=["{}", "{}"], task="fields")


@pytest.mark.long
def test_it_works_as_any_task_does(store):
    truth = [{"name": f"n{n}", "items": [{"sku": n}, {"sku": n}]} for n in range(40)]
    store.truth("t", id=range(40), truth=truth, task="fields")
    for name in ("old", "twin"):
        store.ingest(id=range(40), prediction=[it | {"name": "x"} for it in truth], test_set="t", name=name)
    store.ingest(id=range(40), prediction=truth, test_set="t", name="new")
    (found,) = store.compare("old", "new").comparisons
    assert (found.delta, found.verdict, found.fixed) == (pytest.approx(1 / 3), "better", 40)
    assert [it.label for it in found.classes if it.verdict == "better"] == ["name"]
    (wrong,) = store.examples("old", where={"id": 3}, label="name", only="wrong").examples
    assert wrong.prediction == "items.sku: 3; items.sku: 3; name: x"
    assert store.suspects("old", "twin").total == 40
    assert "new is better" in store.report("old", "new", output="report.html").decision.headline
    assert store.truth("t", id=[0], truth=['{"items":[{"sku":0.0},{"sku":0}],"name":"n0"}']).changed == 0
    for rater in "ab":
        store.truth("t", id=[0], truth=[{"name": rater, "x": 1}], rater=rater)
    assert store.truth("t").agreement.pairs[0].f1 == 0.5
    store.export("new", "new.csv")
    assert cli("ingest", "new.csv", "--task", "fields", "--name", "again").exit_code == 0
    assert store.metrics("again").metrics.micro_f1 == 1
