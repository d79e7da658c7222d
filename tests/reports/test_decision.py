"""A report's first screen, and what it says of sweeps, costs and corrections."""

import numpy as np
import pandas as pd
import pytest

from evalstore.reports import latex
from tests.helpers import refused
from tests.reports.test_answer import FEW, ingest_all, wrong_at

ACCURACY = {"metric": "accuracy", **FEW}
TRUTH = np.arange(1000) % 2


def sweep(store, mistakes, **names):
    """For each configuration's tags, how many mistakes each of its seeds makes."""
    rng, ids = np.random.default_rng(0), {"id": range(1000), "truth": TRUTH}
    order = np.argsort(rng.random(1000))
    runs = [
        pd.DataFrame(ids | {"prediction": wrong_at(TRUTH, order[:count]), "model": model, "lr": lr, "seed": seed})
        for (model, lr), counts in mistakes.items()
        for seed, count in enumerate(counts)
    ]
    table = pd.concat(runs).assign(file=lambda it: it.model + it.lr + "_" + it.seed.astype(str))
    store.ingest(table, **(names or {"name_from": "model", "tag_from": ["lr", "seed"]}))


@pytest.mark.long
def test_a_sweep_is_grouped_unasked_and_its_winner_leads_alone(store):
    rest = {("bert", f"{n}e-5"): (196 + n, 204 - n, 190 + 2 * n) for n in range(1, 10)}
    sweep(store, rest | {("roberta", "1e-5"): (150, 160, 170)})
    report = store.report(**ACCURACY)
    assert report.decision.headline == "roberta lr=1e-5 is the best of the 10 configurations."
    assert report.decision.size.startswith("Of every 1,000 examples, roberta lr=1e-5 gets 840 right")
    assert len(report.pairs) == 45
    listed = store.runs(group_by="name,lr", sort="accuracy")
    assert {group.against_leader.verdict for group in listed[1:]} == {"worse"}
    (alone,) = store.compare("bert,1e-5", "roberta,1e-5", group_by="name,lr", **ACCURACY).comparisons
    assert alone.test == "Welch over seeds"


@pytest.mark.slow
def test_a_lucky_seed_is_better_nowhere_and_more_seeds_are_asked_for(store):
    mistakes = {("a", "x"): (100, 140, 180), ("b", "x"): (150, 190, 230)}
    sweep(store, mistakes, name_from="file", tag_from=["model", "seed"])
    report = store.report(output="report.html", **ACCURACY)
    (pair,) = report.pairs.values()
    assert (pair.fixed, pair.broken) == (50, 0)
    assert {it.verdict for it in (pair, *pair.classes)} == {"inconclusive"}
    assert report.decision.choice is None
    needed = report.groups[1].seeds_needed
    # Seeds vary by 4 points and the gap is 5, for which the textbook asks 11 of each. The test set adds its own doubt.
    assert 11 <= needed <= 16
    assert report.decision.advice.endswith(
        f"train a and b with about {needed - 3} more seeds each. If the gap then shrinks, it will take more examples "
        "too."
    )
    assert not store.report(1, 2, **ACCURACY).groups


@pytest.mark.slow
def test_a_model_with_no_seeds_is_still_tested_against_those_that_have_them(store):
    sweep(store, {("bert", "x"): (100, 105, 110)})
    store.ingest(id=range(1000), truth=TRUTH, prediction=wrong_at(TRUTH, range(400)), name="rules")
    assert store.report(**ACCURACY).decision.headline == "bert is better than rules."


def test_nights_that_record_a_seed_are_no_group(store):
    for night in range(3):
        store.ingest(truth=TRUTH[night:], prediction=TRUTH[night:], name="prod", tag={"seed": night})
    assert not store.report(**FEW).groups


def test_a_loss_to_the_runner_up_stands_beside_the_verdict(store):
    runs = {"first": range(400), "second": range(200, 350), "leader": range(60)}
    region = {"columns": {"region": np.where(np.arange(1000) < 200, "asia", "rest")}, "slice": "region"}
    ingest_all(store, TRUTH, {name: wrong_at(TRUTH, places) for name, places in runs.items()}, **region)
    decision = store.report(**ACCURACY).decision
    assert decision.headline == "leader is the best of the 3 runs overall, but worse where region is 'asia'."
    assert decision.size.startswith(
        "It gets 90 more of the 1,000 examples right than second: it fixes 150 and breaks 60"
    )
    assert decision.drawbacks == (
        "It is worse than second where region is 'asia' "
        "(60 more mistakes in 200 examples, accuracy 0.70 against 1.00).",
    )
    assert decision.advice.endswith("Otherwise choose second.")


def test_mistakes_are_not_counted_in_a_slice_that_one_run_lacks(store):
    region = {"region": np.where(np.arange(1000) < 200, "asia", "rest")}
    store.ingest(truth=TRUTH, prediction=wrong_at(TRUTH, range(200, 350)), slice=region, name="second")
    store.ingest(truth=TRUTH, prediction=wrong_at(TRUTH, range(60)), name="leader")
    (loss,) = store.report(**ACCURACY).decision.drawbacks
    assert loss.endswith("(200 examples, accuracy 0.70 against 1.00).")


def test_with_no_winner_it_says_what_to_do(store):
    ingest_all(store, TRUTH, {"old": wrong_at(TRUTH, range(50)), "new": wrong_at(TRUTH, range(500, 540))})
    decision = store.report(baseline="old", metric="accuracy").decision
    assert (decision.choice, decision.headline) == (None, "No clear winner: new and old are too close to call.")
    # 90 changes in 1,000 and a gap of 0.01 take 7,000 examples for a power of 0.8.
    keep, _, wanted = decision.advice.partition(" To settle it, label about ")
    assert keep == "Nothing is shown to beat the baseline, so keep old."
    assert int(wanted.removesuffix(" more examples.").replace(",", "")) == pytest.approx(7064 - 1000, rel=0.1)
    assert store.report(margin=0.05, **ACCURACY).decision.headline == "new and old are equally good, to within 0.05."


@pytest.mark.slow
def test_the_cheapest_is_one_that_is_shown_to_be_as_good(store):
    # `lucky` is as near the best as `close`, on other examples, which leaves its gap in doubt.
    runs = {"best": (range(100), 10), "close": (range(104), 4), "lucky": (range(500, 604), 2), "poor": (range(200), 1)}
    for name, (places, cost) in runs.items():
        store.ingest(truth=TRUTH, prediction=wrong_at(TRUTH, places), measure={"cost": [cost] * 1000}, name=name)
    report = store.report(margin=0.02, **ACCURACY)
    assert [it.as_good for it in report.tradeoffs[0].points] == ["yes", "yes", "unknown", "no"]
    assert report.decision.headline == "close is about as good as the best, for 40.0% of the cost."
    assert "lucky needs 20.0% of the cost of best, and may lose up to" in report.decision.advice
    assert store.report(margin=0.001, **ACCURACY).to_dict()["tradeoffs"][0]["cheapest"] == "best"


@pytest.mark.slow
def test_report_runs_and_history_take_costs(store):
    # `eager` makes more mistakes, of the cheap kind.
    ingest_all(store, TRUTH, {"timid": wrong_at(TRUTH, range(1, 100, 2)), "eager": wrong_at(TRUTH, range(0, 200, 2))})
    for dear, expected in ((10, 0.5), (20, 1.0)):
        costs = {(1, 0): dear}
        report = store.report(costs=costs, output="report.html", **FEW)
        assert (report.metric, report.decision.choice) == ("expected_cost", "eager")
        assert [(run.name, run.value) for run in store.runs(costs=costs)] == [("eager", 0.1), ("timid", expected)]
        (point,) = store.history(name="timid", costs=costs, output="history.html").series[0].points
        assert point.high - point.low == pytest.approx(2 * 1.96 * dear * (0.05 * 0.95 / 1000) ** 0.5, rel=0.15)
    assert report.decision.size.startswith("On every 1,000 examples, its mistakes cost 900 less than those of timid.")
    with refused("no bearing"):
        store.runs(costs=costs, sort="accuracy")


@pytest.mark.slow
def test_what_corrections_changed(store):
    store.truth("gold", id=range(1000), truth=TRUTH)
    for name, places in {"a": range(30), "b": range(500, 520)}.items():
        store.ingest(id=range(1000), prediction=wrong_at(TRUTH, places), test_set="gold", name=name)
    assert store.report(**ACCURACY).corrections is None
    store.truth("gold", id=[0, 2, 4], truth=[1, 1, 1])
    store.truth("gold", id=range(1, 12, 2), truth=[0] * 6)
    found = store.report(**ACCURACY).corrections
    assert (found.changed, found.versions, found.order_changed) == (9, (2, 3), True)
    assert [(it.before, it.after, it.examples) for it in found.labels] == [("1", "0", 6), ("0", "1", 3)]
    assert [(it.run, it.before, it.after) for it in found.runs] == [("a", 0.97, 0.979), ("b", 0.98, 0.971)]
    old = store.report(truth_version=2, output="report.html", **ACCURACY)
    assert (old.corrections.changed, old.corrections.order_changed) == (3, False)


def test_a_far_worse_run_is_no_safer_choice_for_being_good_at_one_class(store):
    truth = np.arange(900) // 300

    def wrong(places):
        return np.where(np.isin(np.arange(900), places), (truth + 1) % 3, truth)

    ingest_all(store, truth, {"a": wrong(range(40)), "b": wrong(range(3, 45)), "bad": wrong(range(300, 800))})
    decision = store.report(**ACCURACY).decision
    assert decision.headline == "No clear winner: a and b are too close to call."
    assert decision.advice.startswith("Choose among them by cost")


def test_a_leader_that_loses_on_the_shared_examples_is_said_to(store):
    store.ingest(id=range(1000), truth=TRUTH, prediction=wrong_at(TRUTH, range(40)), name="old")
    store.ingest(id=range(400), truth=TRUTH[:400], prediction=wrong_at(TRUTH[:400], range(22)), name="new")
    report = store.report("old", "new", **ACCURACY)
    assert report.leader.name == "old"
    assert report.decision.headline == "new is better than old on the examples that they share."
    assert "fixes 18 and breaks 0" in report.decision.size
    assert "Differences are taken on what the two have in common." in latex.render(report)


def test_a_weighted_gap_is_not_told_as_a_number_of_mistakes(store):
    columns = {"w": np.where(np.arange(1000) < 40, 10, 1), "region": np.where(np.arange(1000) < 500, "n", "s")}
    runs = {"a": wrong_at(TRUTH, range(40)), "b": wrong_at(TRUTH, range(500, 1000))}
    ingest_all(store, TRUTH, runs, columns=columns, weight="w", slice="region")
    assert "is 'n' (500 examples, accuracy 0.53 against 1.00)" in store.report(**ACCURACY).decision.drawbacks[0]
