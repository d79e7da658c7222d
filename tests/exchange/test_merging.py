"""Stores that have pulled the same bundles agree."""

import itertools
import tempfile

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from tests.helpers import cli

IDS = ["1", "2", "3"]
_LABELS = st.lists(st.sampled_from("ab"), min_size=3, max_size=3)
_STEP = st.one_of(
    st.tuples(st.just("correct"), st.sampled_from([*IDS, "4"]), st.sampled_from("abc")),
    st.tuples(st.just("retire"), st.sampled_from(IDS)),
    st.tuples(st.just("tag"), st.sampled_from("xy"), st.sampled_from(["1", "2", None])),
    st.tuples(st.just("ingest"), _LABELS),
    st.tuples(st.just("adopt"), st.sampled_from("uv")),
    st.tuples(st.just("accept")),
    st.tuples(st.just("sync")),
)


def act(store, remote, verb, *words):
    own = store.metrics("own").run
    if verb == "correct":
        store.truth("t", id=[words[0]], truth=[words[1]], classes=words[1])
    elif verb == "retire":
        store.truth("t", id=[it for it in IDS if it != words[0]], truth=["a", "b"], replace=True)
    elif verb == "tag" and (words[1] or words[0] in own.tags):
        store.tag(own, {words[0]: words[1]}) if words[1] else store.tag(own, remove=words[0])
    elif verb == "ingest":
        store.ingest(name="m", at="2026-03-01", test_set="t", partial=True, id=IDS, prediction=words[0])
    elif verb == "adopt" and own.truth is None:
        store.truth(words[0], adopt=own)
    elif verb == "accept":
        store.accept(own, note="fine")
    elif verb == "sync":
        store.push(remote)
        store.pull(remote)


def rounded(metrics):
    """The last digit of a sum depends on the order of its rows."""
    return {name: value and round(value, 12) for name, value in metrics.items()}


def view(store):
    runs = [
        (
            run.uuid,
            run.tags,
            run.truth and run.truth.name,
            run.examples,
            run.pending,
            run.test_set,
            rounded(run.metrics),
        )
        for run in store.runs()
    ]
    test_sets = [(it.name, it.version, it.examples) for it in store.truth()]
    return runs, test_sets, store.sql("select accepted_at from acceptances order by 1")


@pytest.mark.long
@settings(max_examples=settings.default.max_examples // 2)
@given(st.lists(st.tuples(st.integers(0, 1), _STEP), min_size=3, max_size=7), st.permutations([0, 1]))
@example([(0, ("adopt", "u")), (1, ("adopt", "v")), (1, ("tag", "x", "2")), (0, ("tag", "x", None))], [1, 0])
@example(
    [(1, ("retire", "1")), (0, ("correct", "1", "c")), (1, ("ingest", list("aab"))), (0, ("ingest", list("bbb")))],
    [1, 0],
)
def test_stores_agree_in_any_order(new_store, tmp_path, steps, order):
    stores, late, folder = [new_store(), new_store()], new_store(), tempfile.mkdtemp(dir=tmp_path)
    stores[0].truth("t", id=IDS, truth=list("abb"))
    stores[0].ingest(name="first", test_set="t", id=IDS, prediction=list("aba"))
    stores[0].ingest(name="own", id=IDS, truth=list("aab"), prediction=list("abb"), tag={"x": "0"})
    stores[1].pull(stores[0].path)
    for who, step in steps:
        act(stores[who], f"{folder}/shared", *step)
    for who in (0, 1):
        stores[who].push(f"{folder}/{who}")
    for store, who in itertools.product([*stores, late], order):
        assert store.pull(f"{folder}/{who}").errors == ()
    assert view(stores[0]) == view(stores[1]) == view(late)


@pytest.mark.slow
def test_the_later_of_two_corrections_wins_and_only_true_conflicts_are_listed(new_store):
    early, late = new_store(), new_store()
    early.truth("t", id=[1, 2, 3, 4], truth=list("aabb"))
    early.ingest(name="m", test_set="t", id=[1, 2, 3, 4], prediction=list("cbac"))
    late.pull(early.path)
    early.truth("t", id=[1, 2, 3], truth=list("bba"))
    late.truth("t", id=[1, 2, 4], truth=list("cbc"))
    early.push("shelf")
    late.push("shelf")
    assert [(it.id, it.column, it.kept, it.overruled) for it in early.pull("shelf").conflicts] == [
        ("1", "truth", "c", "b")
    ]
    shown = cli("pull", "shelf", "--store", late.path)
    assert ["t", "1", "truth", "c", "b"] in [line.split() for line in shown.stdout.splitlines()]
    assert [store.metrics("m").metrics.accuracy for store in (early, late)] == [1, 1]
    # A correction that is made knowing of the others settles the matter.
    early.truth("t", id=[1], truth=["b"])
    moved = late.pull(early.path)
    assert (moved.conflicts, moved.rescored, late.metrics("m").metrics.accuracy) == ((), 1, 3 / 4)
