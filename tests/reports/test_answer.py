"""What a report says in words."""

import numpy as np
import pytest

from tests.helpers import noisy, pairs, refused

FEW = {"resamples": 100}


def ingest_all(store, truth, predictions, **options):
    """A run for each entry of `predictions`, in one call."""
    size, names = len(truth), list(predictions)
    columns = {"model": np.repeat(names, size), "id": np.tile(np.arange(size), len(names))}
    columns |= {"truth": np.tile(truth, len(names)), "prediction": np.concatenate(list(predictions.values()))}
    columns |= {name: np.tile(values, len(names)) for name, values in options.pop("columns", {}).items()}
    pandas = pytest.importorskip("pandas")
    return store.ingest(pandas.DataFrame(columns), name_from="model", **options)


def wrong_at(truth, places):
    """Right but for `places`, of two classes."""
    prediction = truth.copy()
    prediction[places] ^= 1
    return prediction


@pytest.mark.slow
def test_groups_lead_and_not_the_luckiest_seed(store):
    truth = np.arange(400) % 2
    mistakes = {"steady": (40, 42, 44), "erratic": (10, 80, 90)}
    for name, counts in mistakes.items():
        for seed, count in enumerate(counts):
            store.ingest(truth=truth, prediction=wrong_at(truth, range(count)), name=name, tag={"seed": seed})
    report = store.report(group_by="name", metric="accuracy", **FEW)
    assert report.answer[0].startswith(
        "steady leads with a mean accuracy of 0.8950 over 3 runs, 0.0450 ahead of erratic"
    )
    assert "could be noise" in report.answer[0]
    assert "The best single run, erratic seed=0 at 0.9750" in report.answer[1]
    assert (report.leader.name, report.leader.tags["seed"]) == ("steady", "1")
    assert (
        store.report(metric="accuracy", **FEW).answer
        == store.report("steady", "erratic", metric="accuracy", **FEW).answer
        == report.answer
    )


@pytest.mark.slow
def test_a_harder_fold_is_not_quietly_called_a_worse_run(store):
    truth = np.arange(200) % 2
    for name in ("ridge", "knn"):
        for fold, mistakes in enumerate((2, 60)):
            examples = {"id": np.arange(200) + 200 * fold, "truth": truth}
            store.ingest(**examples, prediction=wrong_at(truth, range(mistakes)), name=name, tag={"fold": fold})
    report = store.report(group_by="name", fold="fold", **FEW)
    assert {row.verdict for row in report.leaderboard} == {None}
    assert [(it.delta, it.verdict) for it in report.pairs.values()] == [(0, "inconclusive")]
    assert store.report(**FEW).answer == report.answer


@pytest.mark.slow
def test_groups_have_no_cap_on_runs(store, monkeypatch):
    monkeypatch.setattr("evalstore.reports.content.runs.MOST_RUNS", 5)
    pandas = pytest.importorskip("pandas")
    rows = [
        {"model": f"m{run % 2}", "seed": run, "truth": row % 2, "prediction": row % 2 * (row > run % 2 * 8 + run % 3)}
        for run in range(6)
        for row in range(20)
    ]
    store.ingest(pandas.DataFrame(rows), name_from="model", tag_from="seed")
    report = store.report(group_by="name", output="report.html", **FEW)
    assert ([group.runs for group in report.groups], len(report.leaderboard)) == ([3, 3], 6)
    assert len(report.entries) == 2
    for run in range(1, 7):
        store.tag(run, remove="seed")
    with refused("up to 5 runs", "--group-by"):
        store.report(*range(1, 7))


def test_the_weak_class_follows_the_metric(store):
    store.ingest(name="run", **pairs("aa " * 10 + "bb " * 4 + "bc " * 6 + "cc " * 9 + "ca"))
    assert store.report().answer[0].startswith("run scores 0.7479 macro F1")
    assert store.report().answer[1] == "Its weakest class is 'b', whose F1 is 0.5714."
    assert "weakest class is 'c'" in store.report(metric="macro_fpr").answer[1]
    one = store.report(metric="recall[c]")
    assert one.answer[1:] == ("It finds 9 of the 10 that are 'c', with 6 false positives.",)
    assert one.cautions == ()


def test_no_other_class_is_blamed_for_a_metric_of_one_class(store):
    store.ingest(name="old", **pairs("aa " * 60 + "bb " * 60 + "cc " * 60))
    store.ingest(name="new", **pairs("ac " * 15 + "aa " * 45 + "bc " * 50 + "bb " * 10 + "cc " * 60))
    assert "class 'b'" in " ".join(store.report(**FEW).answer)
    report = store.report(metric="recall[a]", **FEW)
    assert "the gap is real" in report.answer[0]
    assert "'b'" not in " ".join([*report.answer, *report.cautions])


@pytest.mark.parametrize("gained", [39, 41])
def test_a_slice_that_collapsed_under_a_steady_total_is_named(store, gained):
    truth, region = np.arange(1000) % 2, np.where(np.arange(1000) < 100, "asia", "rest")
    runs = {"old": wrong_at(truth, range(500, 500 + gained)), "new": wrong_at(truth, range(40))}
    ingest_all(store, truth, runs, columns={"region": region}, slice="region")
    answer = store.report(metric="accuracy", **FEW).answer
    assert "could be noise" in answer[0]
    assert "the slice region = 'asia', whose accuracy goes from 1.0000 to 0.6000" in " ".join(answer)


def test_a_run_that_another_beats_is_never_within_noise(store):
    truth = np.arange(1000) % 2
    # The third has the second's mistakes and 12 more, which is clear. The leader's are other ones, which is noisy.
    runs = {"second": range(100), "third": range(112), "leader": range(500, 598)}
    ingest_all(store, truth, {name: wrong_at(truth, places) for name, places in runs.items()})
    report = store.report(metric="accuracy", **FEW)
    assert [entry.beaten_by for entry in report.entries] == [None, None, "second"]
    assert "ahead of second, but that gap could be noise" in report.answer[0]
    assert "told apart" not in " ".join(report.answer)
    tested = store.compare("second", "third", "leader", metric="accuracy", all_pairs=True, **FEW)
    assert report.leaderboard[2].p_adjusted == tested.pairs[0].p_adjusted == pytest.approx(3 * 2 * 0.5**12)


def test_with_many_runs_the_page_says_which_pairs_it_has(store, monkeypatch):
    for module in ("limits", "pairs"):
        monkeypatch.setattr(f"evalstore.reports.content.{module}.ALL_PAIRS_UP_TO", 3)
    truth = np.arange(60) % 3
    ingest_all(store, truth, {f"r{seed}": noisy(truth, 0.5 + seed / 7, seed) for seed in range(4)})
    report = store.report(metric="accuracy", output="report.html", examples=0, **FEW)
    assert len(report.pairs) == 5
    assert all({report.baseline.id, report.leader.id} & {*pair} for pair in report.pairs)
    assert "has the details of only some pairs" in store.path.with_name("report.html").read_text()


def test_a_run_that_ranks_well_is_not_called_a_guess(store):
    truth = np.arange(500) < 15
    store.ingest(truth=truth, score=np.where(truth, 0.3, 0.01), name="timid")
    assert store.report(metric="average_precision").cautions == ()
    cautions = " ".join(store.report().cautions)
    assert ("guessing" in cautions, "ranks examples well (ROC AUC 1.0000)" in cautions) == (False, True)
    # Its accuracy is under the majority guess's, and it finds every positive.
    store.ingest(truth=truth, prediction=np.arange(500) < 45, name="eager")
    assert store.report("eager").cautions == ()


def test_plain_words_on_what_a_number_hides(store):
    store.ingest(name="lazy", **pairs("aa " * 95 + "az " + "ba " * 4))
    cautions = " ".join(store.report().cautions)
    assert "Accuracy hides a failing class" in cautions
    assert "always guessing the largest class" in cautions
    assert "labels that the truth lacks: 'z'" in cautions


@pytest.mark.slow
def test_the_runs_that_no_other_beats_on_both(store):
    truth = np.arange(40) % 2
    for name, (mistakes, cost) in {"dear": (1, 9), "cheap": (8, 1), "twin": (8, 1), "poor": (8, 2)}.items():
        store.ingest(truth=truth, prediction=wrong_at(truth, range(mistakes)), measure={"cost": [cost] * 40}, name=name)
    (tradeoff,) = store.report(metric="accuracy", output="report.html", **FEW).tradeoffs
    beaten = {point.name: point.beaten_by for point in tradeoff.points}
    assert beaten == {"dear": None, "cheap": None, "twin": None, "poor": "cheap"}


def test_the_page_names_the_test_set_and_the_share_that_is_labelled(store):
    store.truth("tickets", id=[1, 2], truth=["a", "b"])
    for name, ids in {"early": [1, 2, 3, 4, 5], "waiting": [6, 7, 8, 9, 10]}.items():
        store.ingest(id=ids, prediction=list("aabba"), test_set="tickets", partial=True, name=name)
    report = store.report(output="report.html")
    page = store.path.with_name("report.html").read_text()
    assert "test set tickets version 1, estimated from 2 of 5" in page
    assert "<li>Left out, since no example has its truth yet: waiting.</li>" in page
    assert "early is estimated from 2 of 5" in report.cautions[0]
    assert [note.code for note in report.notes] == ["awaiting_truth", "pending"]
    with refused("waiting"):
        store.report("waiting")


def test_a_leader_that_is_behind_on_the_shared_examples_is_not_called_ahead(store):
    truth = np.arange(200) % 2
    store.ingest(id=range(200), truth=truth, prediction=wrong_at(truth, range(12)), name="wide")
    store.ingest(id=range(100), truth=truth[:100], prediction=wrong_at(truth[:100], range(10)), name="narrow")
    assert store.report(metric="accuracy", **FEW).answer[0] == (
        "wide leads with accuracy 0.9400, but narrow is ahead on the data that both were scored on."
    )


def test_a_gap_between_different_test_sets_is_not_called_real(store):
    truth = np.arange(300) % 2
    store.ingest(id=range(300), truth=truth, prediction=wrong_at(truth, range(90)), name="old")
    store.ingest(id=range(300, 600), truth=truth, prediction=wrong_at(truth, range(10)), name="new")
    first = store.report(metric="accuracy", **FEW).answer[0]
    assert first.endswith("could not be matched, so the gap may come from the data.")


def test_the_gain_on_the_baseline_is_in_words_where_lower_is_better(store):
    truth = np.arange(200) % 2
    mistakes = {"base": range(40), "best": range(10), "next": range(12), "poor": range(80)}
    ingest_all(store, truth, {name: wrong_at(truth, places) for name, places in mistakes.items()})
    report = store.report(baseline="base", metric="fpr[1]", **FEW)
    assert "best is 0.1500 ahead of the baseline, base, and that gap is significant." in report.answer
    assert "The worst regression from the baseline is poor (+0.2000)." in report.answer
    for item in report.pairs.values():
        for own in (row for row in item.classes if row.label == "1"):
            assert (own.p_adjusted, own.verdict) == (item.p_adjusted, item.verdict)


@pytest.mark.long
def test_the_answer_does_not_pick_one_chance_slice_from_many_runs(store):
    truth, region = np.arange(400) % 2, np.where(np.arange(400) < 100, "asia", "rest")
    # Seven more mistakes in one of two slices give p = 0.031.
    runs = {"base": range(200, 230), "best": range(200, 210), "odd": [*range(7), *range(207, 230)]}
    runs["fine"] = range(200, 229)
    runs = {name: wrong_at(truth, list(places)) for name, places in runs.items()}
    ingest_all(store, truth, runs, columns={"region": region}, slice="region")
    assert "'asia'" in " ".join(store.report("base", "odd", metric="accuracy", **FEW).answer)
    assert "'asia'" not in " ".join(store.report(baseline="base", metric="accuracy", **FEW).answer)


@pytest.mark.slow
def test_groups_are_set_against_each_other_on_what_they_share(store):
    # Each model's ids, and how many of the first it gets wrong.
    models = {"wide": (range(200), 40), "twin": (range(200), 41), "narrow": (range(100), 25)}
    models["other"] = (range(500, 700), 100)
    rows = [
        {"model": name, "seed": seed, "id": id_, "truth": id_ % 2, "prediction": id_ % 2 ^ (id_ - ids[0] < mistakes)}
        for name, (ids, mistakes) in models.items()
        for seed in range(2)
        for id_ in ids
    ]
    runs = store.ingest(pytest.importorskip("pandas").DataFrame(rows), name_from="model", tag_from="seed")

    def answer(*names):
        chosen = [run.id for run in runs if run.name in names]
        return store.report(*chosen, group_by="name", metric="accuracy", **FEW).answer

    assert answer("wide", "other")[0].endswith("could not be matched, so the gap may come from the data.")
    assert "On the data that they share, it is significantly behind narrow." in answer("wide", "twin", "narrow")


@pytest.mark.long
def test_pairs_tested_on_either_thread_give_what_compare_gives(store):
    rng = np.random.default_rng(0)
    truth = rng.integers(4, size=300)
    runs = {f"run{n}": np.where(rng.random(300) < 0.5 + n / 20, truth, rng.integers(4, size=300)) for n in range(5)}
    ingest_all(store, truth, runs)
    report = store.report(**FEW)
    assert len(report.pairs) == 10
    for (first, second), shown in report.pairs.items():
        (alone,) = store.compare(first, second, **FEW).comparisons
        assert (shown.delta, shown.standard_error, shown.p_value) == (alone.delta, alone.standard_error, alone.p_value)
