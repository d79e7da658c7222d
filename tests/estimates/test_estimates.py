"""A run with pending examples is estimated as a whole."""

import shlex
from pathlib import Path

import numpy as np
import pytest
from sklearn.metrics import f1_score, roc_auc_score

from tests.helpers import cli, close, noisy, refused

RNG = np.random.default_rng(0)
SIZE = 3000
IDS, SCORES = np.arange(SIZE), RNG.beta(0.6, 2.5, SIZE)
TRUTH, FLAGGED = (RNG.random(SIZE) < SCORES).astype(int), (SCORES >= 0.4).astype(int)
AUDIT = RNG.random(SIZE) < np.where(FLAGGED, 0.5, 0.05)
REGION = np.where(IDS % 3, "east", "west")


def partly(store, labelled, truth=TRUTH, name="m", **data):
    store.ingest(name=name, test_set="t", partial=True, id=IDS, **{"prediction": FLAGGED} | data)
    store.truth("t", id=IDS[labelled], truth=[truth[place] for place in IDS[labelled]])
    return store


def weights(strata, labelled):
    """Each labelled example stands for its stratum's examples over its labels."""
    _, strata = np.unique(strata, return_inverse=True)
    return (np.bincount(strata) / np.bincount(strata, labelled))[strata][labelled]


def holds(interval, value):
    return interval[0] <= value <= interval[1]


def test_an_audit_is_weighted_by_its_strata_everywhere(store):
    found = partly(store, AUDIT, slice={"region": REGION}, measure={"cost": SCORES}).metrics("m", by="region")
    truth, guess, weight, west = TRUTH[AUDIT], FLAGGED[AUDIT], weights(FLAGGED, AUDIT), REGION[AUDIT] == "west"
    assert found.metrics.f1 == close(f1_score(truth, guess, sample_weight=weight))
    assert found.labelled_metrics.f1 == close(f1_score(truth, guess))
    assert found.slices[1].metrics.f1 == close(f1_score(truth[west], guess[west], sample_weight=weight[west]))
    assert (found.metrics.prevalence, found.measures.cost.total) == close(
        (np.average(truth, weights=weight), SCORES.sum())
    )
    assert holds(found.intervals.f1, f1_score(TRUTH, FLAGGED)) and holds(
        found.slices[1].intervals.f1, found.slices[1].metrics.f1
    )
    assert (found.estimated, found.run.examples, found.slices[1].examples) == (True, AUDIT.sum(), west.sum())
    elsewhere = [
        store.runs()[0].metrics.f1,
        store.sql("select f1 from run_metrics")[0].f1,
        store.history().series[0].points[0].value,
    ]
    assert elsewhere == close([found.metrics.f1] * 3)


@pytest.mark.long
@pytest.mark.parametrize(
    "command",
    [
        *("runs", "metrics m", "compare m~1 m", "history", "thresholds m", "slices m", "report -o out.html"),
        *("report -o out.md", "report -o out.tex", "history -o out.html", "check m --baseline m~1 --markdown out.md"),
    ],
)
def test_every_output_says_that_it_is_estimated(store, command, monkeypatch):
    monkeypatch.setenv("COLUMNS", "200")
    store.ingest(
        name="m", at="2026-03-01", test_set="t", partial=True, id=IDS, score=SCORES**0.9, slice={"region": REGION}
    )
    partly(store, AUDIT, score=SCORES, slice={"region": REGION})
    done = cli(*command.split())
    written = [path.read_text() for path in Path().glob("out.*")]
    assert f"estimatedfrom{AUDIT.sum()}of3,000" in "".join("".join(written or done.stdout).split())


def test_what_the_labels_cannot_tell_has_bounds_and_no_value(store):
    found = partly(store, FLAGGED == 1, score=SCORES).metrics("m")
    hits, rest = TRUTH[FLAGGED == 1].sum(), (FLAGGED == 0).sum()
    assert (found.metrics.precision, found.metrics.recall, found.metrics.roc_auc) == (
        close(hits / FLAGGED.sum()),
        None,
        None,
    )
    assert found.intervals.recall == close((hits / (hits + rest), 1))
    assert f"{rest:,} where the run predicts '0'" in found.run.needs_labels
    (row,) = store.sql("select tp, fn, recall from class_metrics where label = '1'")
    assert (row.tp, row.fn, row.recall) == (hits, None, None)
    assert not store.check("m", min={"recall": 0.5}).decided
    assert store.check("m", min={"precision": 0.3}).passed and store.check("m", min={"recall": 0.05}).passed
    with refused("too few labels for thresholds"):
        store.thresholds("m")
    assert "The labels can't tell its f1" in " ".join(store.report(output="report.html").cautions)


def test_a_few_unlabelled_examples_leave_a_value_with_a_wider_interval(store):
    truth = noisy(np.repeat(list("abc"), [1500, 1470, 30]), 0.9, 1)
    found = partly(store, IDS < 2970, truth, prediction=np.repeat(list("abc"), [1500, 1470, 30])).metrics("m")
    right = (truth == np.repeat(list("abc"), [1500, 1470, 30]))[:2970].sum()
    assert found.intervals.accuracy == pytest.approx((right / SIZE, (right + 30) / SIZE), abs=0.006)
    assert found.metrics.accuracy is not None and found.classes[2].precision is None


@pytest.mark.long
def test_labels_that_favour_high_scores_or_a_slice_are_seen_to(new_store):
    top = (np.quantile(SCORES, 0.95) < SCORES) | (RNG.random(SIZE) < 0.1)
    found = partly(new_store(), top, score=SCORES).metrics("m")
    assert holds(found.intervals.precision, precision := TRUTH[FLAGGED == 1].mean())
    assert abs(found.metrics.precision - precision) < (found.labelled_metrics.precision - precision) / 2
    assert holds(found.intervals.roc_auc, roc_auc_score(TRUTH, SCORES))
    guess, labelled = (
        np.where(REGION == "west", noisy(TRUTH, 0.5, 2), TRUTH),
        RNG.random(SIZE) < np.where(REGION == "west", 0.5, 0.05),
    )
    found = partly(new_store(), labelled, prediction=guess, slice={"region": REGION}).metrics("m")
    strata = np.char.add(REGION, guess.astype(str))
    assert found.metrics.accuracy == close(np.average((guess == TRUTH)[labelled], weights=weights(strata, labelled)))


def test_columns_that_come_with_the_labels_and_an_audit_s_own_weights(store):
    store.ingest(name="m", test_set="t", partial=True, id=IDS, prediction=FLAGGED)
    weight, cluster = weights(FLAGGED, AUDIT), IDS[AUDIT] // 30
    store.truth("t", id=IDS[AUDIT], truth=TRUTH[AUDIT], weight=weight, cluster=cluster, slice={"region": REGION[AUDIT]})
    found = store.metrics("m", by="region")
    assert found.metrics.f1 == close(f1_score(TRUTH[AUDIT], FLAGGED[AUDIT], sample_weight=weight))
    assert ([part.value for part in found.slices], found.clusters) == (["east", "west"], len(set(cluster)))


def test_label_sets_are_estimated(store):
    marks = RNG.random((SIZE, 3)) < [0.4, 0.2, 0.04]
    guess = marks ^ (RNG.random((SIZE, 3)) < [0.05, 0.05, 0.04])
    labelled, names = RNG.random(SIZE) < np.where(guess[:, 2], 0.9, 0.1), np.array(list("abc"))
    truth, sets = ([list(names[row]) for row in side] for side in (marks, guess))
    found = partly(store, labelled, truth, prediction=sets, task="multi-label").metrics("m")
    exact = (marks == guess).all(axis=1).mean()
    assert holds(found.intervals.exact_match, exact) and found.labelled_metrics.exact_match < exact - 0.1
    assert holds(found.intervals.macro_f1, f1_score(marks, guess, average="macro"))


def test_thin_strata_borrow_four_labels_from_their_pool(store):
    guess = np.repeat(np.arange(20), 150)
    labelled = (IDS % 150 < 2) & (guess < 19)
    truth = np.where(guess < 5, (guess + 7) % 19, guess)
    found = partly(store, labelled, truth, prediction=guess).metrics("m")
    precision = {row.label: row.precision for row in found.classes}
    assert precision["19"] == close(14 / 19)
    assert precision["0"] == close(148 / 150 * (4 * 14 / 19) / 6)
    assert holds(found.intervals.accuracy, 0.75)


@pytest.mark.long
def test_a_judge_narrows_the_estimate_and_does_not_move_it(store):
    labelled = RNG.random(SIZE) < 0.1
    alone = partly(store, labelled).metrics("m").intervals.f1
    judged = np.where(RNG.random(SIZE) < 0.04, 1, TRUTH)
    store.truth("t", id=IDS, truth=judged, judge="generous")
    found = store.metrics("m")
    expected = f1_score(TRUTH[labelled], FLAGGED[labelled], sample_weight=weights(2 * judged + FLAGGED, labelled))
    assert found.metrics.f1 == close(expected) and np.ptp(found.intervals.f1) < 0.8 * np.ptp(alone)


@pytest.mark.long
def test_a_run_with_its_own_truth_is_estimated_and_so_is_its_export_and_its_copy(new_store):
    stores = [new_store() for _ in range(3)]
    run = stores[0].ingest(name="m", partial=True, id=IDS, truth=np.where(AUDIT, TRUTH, None), score=SCORES)
    stores[1].pull(stores[0].path)
    assert cli(*shlex.split(stores[0].export(run, "m.csv").ingest)[1:], "--store", stores[2].path).exit_code == 0
    first, *others = (dict(store.metrics("m").metrics) for store in stores)
    assert run.estimated and others == [close(first)] * 2
    stores[0].truth("t", adopt=run)
    assert dict(stores[0].metrics("m").metrics) == close(first)


def test_other_tasks_say_what_they_cover_and_wait_while_their_labels_are_no_fair_sample(new_store):
    tags = ["B-PER O" if flagged else "O O" for flagged in FLAGGED]
    for labelled, is_fair in ((RNG.random(SIZE) < 0.1, True), (AUDIT, False)):
        store = partly(new_store(), labelled, tags, prediction=tags, task="spans")
        assert "labelled ones alone" in " ".join(store.metrics("m").notes)
        check = store.check("m", min={"micro_f1": 0.5})
        assert (check.run.estimated, check.decided) == (False, is_fair)
    assert "hold 'B-PER' more often" in check.rules[0].reason
