"""A test set is the same in two stores by what it is, and not by its name."""

import itertools
import tempfile
from pathlib import Path

import numpy as np
import pytest
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, rule, run_state_machine_as_test

from tests.helpers import cli, labels_file, truth_of

GOLD = "ab" * 10


def codes(result):
    return [note.code for note in result.notes]


def with_run(store, labels, name="m", test_set="t"):
    store.truth(test_set, id=range(len(labels)), truth=list(labels))
    store.ingest(name=name, test_set=test_set, id=range(len(labels)), prediction=list(labels))
    return store


def test_a_newcomer_s_copy_joins_the_team_s_test_set_and_undoes_nothing(new_store):
    team, newcomer = with_run(new_store(), GOLD), with_run(new_store(), GOLD + "a", "new")
    team.truth("t", id=[0], truth=["b"])
    newcomer.truth("t", id=[1], truth=["a"])
    for store, other in ((team, newcomer), (newcomer, team)):
        moved = store.pull(other.path)
        assert (codes(moved), moved.kept, moved.conflicts) == (["test_sets_merged", "corrections_kept"], 2, ())
        assert "".join(truth_of(store)[str(n)] for n in range(21)) == "ba" + GOLD[2:] + "a"
        assert [store.metrics(name).metrics.accuracy for name in ("m", "new")] == [18 / 20, 19 / 21]


@pytest.mark.long
def test_namesakes_stay_apart_even_where_nearly_all_labels_are_one_class(new_store):
    rare = [np.where(np.random.default_rng(seed).random(300) < 0.03, "fraud", "ok") for seed in (0, 1)]
    ours, theirs = with_run(new_store(), rare[0]), with_run(new_store(), rare[1], "theirs")
    for dry_run in (True, False):
        assert "so it is called 't-2'" in ours.pull(theirs.path, dry_run=dry_run).notes[0]
    assert [(run.name, run.truth.name) for run in ours.runs()] == [("m", "t"), ("theirs", "t-2")]
    ours.truth("t-2", id=[0], truth=["fraud"])
    theirs.pull(ours.path)
    assert (truth_of(theirs)["0"], truth_of(theirs, "t-2")["0"]) == ("fraud", "ok")


def test_a_namesake_of_another_task_arrives_too(new_store):
    ours, theirs = with_run(new_store(), GOLD), new_store()
    theirs.truth("t", id=[1], truth=[["a"]], task="multi-label")
    assert (ours.pull(theirs.path).errors, [it.task for it in ours.truth()]) == ((), ["single-label", "multi-label"])


def test_two_raters_who_each_made_the_test_set_share_it(new_store):
    stores = [new_store(), new_store()]
    for store, name, labels in zip(stores, ("ann", "bo"), (GOLD, "bbb" + GOLD[3:-2] + "aa"), strict=True):
        store.truth("t", id=range(20), truth=list(labels), rater=name)
    stores[0].pull(stores[1].path)
    assert stores[0].truth("t").agreement.disputed == 3


@pytest.mark.long
def test_a_test_set_that_was_made_again_takes_over_its_name(new_store):
    owner, other = new_store(), new_store()
    owner.truth("t", id=range(21), truth=list(GOLD + "b"))
    other.pull(owner.path)
    other.ingest(name="old", test_set="t", id=range(21), prediction=list(GOLD + "b"))
    owner.truth("t", delete=True)
    with_run(owner, GOLD)
    assert codes(other.pull(owner.path)) == ["test_set_renamed"]
    other.truth("t", id=[0], truth=["b"])
    owner.pull(other.path)
    for store in (owner, other):
        found = {run.name: (run.truth.name, store.metrics(run).metrics.accuracy) for run in store.runs()}
        assert found == {"m": ("t", 19 / 20), "old": ("t-2", 1)}


@pytest.mark.long
def test_a_dry_run_shows_the_labels_and_runs_that_would_change(new_store):
    ours, theirs = with_run(new_store(), GOLD), new_store()
    theirs.pull(ours.path)
    theirs.truth("t", id=[0], truth=["b"])
    theirs.push("shelf")
    before = ours.path.read_bytes()
    lines = [line.split() for line in cli("pull", "shelf", "--dry-run", "--store", ours.path).stdout.splitlines()]
    assert ["t", "0", "a", "b"] in lines and ours.path.read_bytes() == before
    planned, done = (ours.pull("shelf", dry_run=dry_run) for dry_run in (True, False))
    assert (planned.changed_labels, planned.rescored_runs) == (done.changed_labels, done.rescored_runs)
    assert done.rescored_runs[0].before == 1 > done.rescored_runs[0].after


def test_a_bare_name_says_when_it_means_a_colleague_s_run(new_store, monkeypatch, caplog):
    ours, theirs = new_store(), new_store()
    own = ours.ingest(name="bert", truth=["a"], prediction=["a"])
    monkeypatch.setenv("LOGNAME", "colleague")
    theirs.ingest(name="bert", truth=["a"], prediction=["b"], insist=True)
    ours.pull(theirs.path)
    assert ours.metrics("bert").run.author == "colleague"
    assert f"which colleague ingested in another store. Your own newest is @{own.id}." in caplog.text


@pytest.mark.long
def test_three_stores_end_in_agreement_and_lose_no_correction(new_store, tmp_path):
    who = st.integers(0, 2)

    class Team(RuleBasedStateMachine):
        def __init__(self):
            super().__init__()
            self.folder, self.numbers = Path(tempfile.mkdtemp(dir=tmp_path)), itertools.count()
            self.stores, self.remote = [new_store() for _ in range(3)], self.folder / "remote"
            # For each version that corrected something: the example, its label, and the label that this replaced.
            self.corrections = {}
            self.load(0, 0, renamed=False)
            self.push(0)

        def has_it(self, who):
            return "t" in [it.name for it in self.stores[who].truth()]

        @rule(who=who, growth=st.integers(0, 3), renamed=st.booleans())
        def load(self, who, growth, renamed):
            name = f"{who}/gold{next(self.numbers) if renamed else ''}.csv"
            self.stores[who].truth("t", labels_file(self.folder / name, GOLD + "a" * growth))

        @rule(who=who, example=st.sampled_from("01"))
        def correct(self, who, example):
            store, label = self.stores[who], f"fix{next(self.numbers)}"
            if not self.has_it(who):
                self.load(who, 0, renamed=False)
            replaced = truth_of(store)[example]
            store.truth("t", id=[example], truth=[label], classes=[label])
            self.corrections[store.truth("t").versions[-1].uuid] = example, label, replaced

        @rule(who=who, label=st.sampled_from("ab"))
        def rate(self, who, label):
            if self.has_it(who):
                self.stores[who].truth("t", id=["0", "new"], truth=[label] * 2, rater=f"rater{who}")

        @rule(who=who)
        def ingest(self, who):
            if self.has_it(who):
                name = f"m{next(self.numbers)}"
                self.stores[who].ingest(name=name, test_set="t", partial=True, id=range(20), prediction=list(GOLD))

        @rule(who=who)
        def make_again(self, who):
            store = self.stores[who]
            if self.has_it(who):
                if runs := [run for run in store.runs() if run.truth.name == "t"]:
                    store.delete(*runs)
                store.truth("t", delete=True)
            self.load(who, 0, renamed=False)

        @rule(who=who)
        def push(self, who):
            self.stores[who].push(self.remote)

        @rule(who=who)
        def pull(self, who):
            assert self.stores[who].pull(self.remote).errors == ()

        def living(self, store):
            """By their versions, the names and labels of the test sets that no other has replaced."""
            rows = store.sql("select test_set, uuid, replaces from truth_versions")
            dead = {row.test_set for row in rows if any(row.uuid in other.replaces for other in rows)}
            return {
                frozenset(row.uuid for row in rows if row.test_set == name): (name, truth_of(store, name))
                for name in {row.test_set for row in rows} - dead
            }

        def teardown(self):
            for step, number in itertools.product((self.push, self.pull), range(3)):
                step(number)
            first, *others = map(self.living, self.stores)
            assert others == [first] * 2
            ((versions, (name, truth)),) = first.items()
            assert name == "t"
            made = [self.corrections[it] for it in versions & self.corrections.keys()]
            for example in {example for example, _, _ in made}:
                standing = {label for at, label, _ in made if at == example} - {replaced for _, _, replaced in made}
                assert truth[example] in standing
            scores = [{run.uuid: run.metrics for run in store.runs() if run.truth.name == "t"} for store in self.stores]
            for ours, theirs in itertools.combinations(scores, 2):
                assert all(dict(ours[run]) == pytest.approx(dict(theirs[run])) for run in ours.keys() & theirs.keys())

    run_state_machine_as_test(
        Team, settings=settings(max_examples=settings.default.max_examples // 2, stateful_step_count=14)
    )


@pytest.mark.long
def test_first_labels_from_two_stores_reach_the_run_that_waits_for_them(new_store):
    first, second, stranger = new_store(), new_store(), new_store()
    first.ingest(name="m", test_set="t", partial=True, id=range(20), prediction=list(GOLD))
    second.pull(first.path)
    stranger.ingest(name="pets", test_set="t", partial=True, id=range(20), prediction=["cat", "dog"] * 10)
    for store, ids in ((first, range(10)), (second, range(10, 20))):
        store.truth("t", id=ids, truth=list(GOLD[:10]))
    first.pull(second.path)
    assert (first.metrics("m").run.pending, len(first.truth())) == (0, 1)
    stranger.pull(first.path)
    assert stranger.metrics("pets").run.examples == 0


def test_a_purged_column_does_not_come_back_with_a_copy_of_the_test_set(new_store):
    stores = [new_store(), new_store()]
    for store in stores:
        store.truth("t", id=[1, 2], truth=list("ab"), keep={"note": ["Q7#zebra!", "x"]})
    stores[0].truth("t", purge="note")
    stores[0].pull(stores[1].path)
    assert stores[0].truth("t").kept == () and b"Q7#zebra!" not in stores[0].path.read_bytes()
