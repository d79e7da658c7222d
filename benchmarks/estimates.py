"""How well estimates from partial labels hold, in seeded simulations and on real runs whose labels are hidden.

python -m benchmarks.estimates [PART ...] [--scale 1] [--data FOLDER]

Most trials skip the store, and hand a run's rows to the product's own strata, draws and tests. The true values come
from scikit-learn. `real` needs a folder with emoji/, imagenet/ and relevance/; see docs/appendix/simulations.md.
"""

import argparse
import itertools
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import sqlalchemy as sa
from sklearn.metrics import accuracy_score, f1_score, precision_score, recall_score, roc_auc_score

from evalstore import Store
from evalstore.db.catalog import Class, RunSchema
from evalstore.db.session import open_session
from evalstore.estimates.rows import estimated
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.registry import Capability
from evalstore.scoring.intervals import of_sample
from evalstore.stats import allocation
from evalstore.stats.cells import Population
from evalstore.stats.estimated_gaps import gap_test
from evalstore.stats.inference import wilson
from evalstore.stats.scorers import scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset

TASK, RESAMPLES = TASKS["single-label"], 1000
TRUE = {
    "accuracy": accuracy_score,
    "recall": recall_score,
    "precision": precision_score,
    "f1": f1_score,
    "macro_f1": lambda truth, guess: f1_score(truth, guess, labels=np.unique(truth), average="macro", zero_division=0),
    "prevalence": lambda truth, guess: truth.mean(),
}


def dataset(session, truth, prediction, labelled, *, scores=None, cluster=None, **known):
    """Classes are numbers from 0. `known` has the columns `judged`, `drawn` and `picked`."""
    count, extra = max(truth.max(), prediction.max()) + 1, {"scores": scores, "cluster": cluster, **known}
    arrays = {"position": np.arange(len(truth)), "truth": np.where(labelled, truth, -1), "prediction": prediction}
    arrays |= {name: values for name, values in extra.items() if values is not None}
    given = sa.table("given", *map(sa.column, arrays))
    columns = {name: sa.cast(sa.func.nullif(given.c[name], -1), sa.String) for name in arrays}
    columns |= {
        "position": given.c.position,
        "prediction": given.c.prediction,
        "truth": sa.func.nullif(given.c.truth, -1),
    }
    columns |= {"example_id": sa.cast(given.c.position, sa.String), "slices": sa.null()}
    columns |= {name: sa.literal(1.0) for name in ("n", "w", "w2")}
    columns |= {} if scores is None else {"scores": sa.func.list_value(given.c.scores)}
    with session.borrowing(arrays, given.name):
        rows = session.stage(sa.select(*(value.label(name) for name, value in columns.items())))
    classes = [Class(code, str(code), str(code), False, count == 2 and code == 1) for code in range(count)]
    schema = RunSchema(score_codes=() if scores is None else [1], cluster=None if cluster is None else "cluster")
    capabilities = TASK.capabilities | (set() if scores is None else {Capability.SCORES, Capability.CONFIDENCE})
    return RunDataset(TASK, frozenset(capabilities), schema, classes, rows, rows).apart_from_pending()


def cells(session, metric, datasets):
    (scorer,) = scorers_for([names.parse(metric)], datasets[0].capabilities, ACROSS_RUNS)
    return Population(session, scorer, datasets).sample()


def estimate(metric, truth, prediction, labelled, **more):
    """The value and the interval that `metrics` gives."""
    with open_session() as session:
        whole = estimated(session, [dataset(session, truth, prediction, labelled, **more)])
        return of_sample(session, cells(session, metric, whole), RESAMPLES, 0, of_future=False)


def gap(metric, truth, predictions, labelled, **more):
    with open_session() as session:
        both = estimated(session, [dataset(session, truth, it, labelled, **more) for it in predictions])
        return gap_test(session, [cells(session, metric, both)], RESAMPLES, 0).of_metric()


def chosen(rng, metric, truth, predictions, labelled, size, **more):
    """The places that `sample` would choose, and the groups that it would record."""
    with open_session() as session:
        given = [dataset(session, truth, it, labelled, **more) for it in predictions]

        def doubt(examples):
            return allocation.doubt_of(examples, is_lone=True) if examples.scores and not given[1:] else None

        datasets = estimated(session, given, lambda it: allocation.groups_of(it, None, doubt(it)))
        found = datasets[0].estimate
        groups = allocation.groups_of(found.examples, None, doubt(found.examples))
        variances = allocation.variances_of(session, cells(session, metric, datasets), groups, doubt(found.examples), 0)
    pending = np.flatnonzero(~labelled)
    waiting = np.bincount(groups[pending], minlength=groups.max() + 1)
    counts = allocation.allocate(variances, np.bincount(groups, labelled).astype(float), waiting, size)
    return allocation.choose(rng, found, groups, counts), groups


def marked(size, places):
    return np.isin(np.arange(size), places)


def pick(rng, size, chances):
    return marked(len(chances), rng.choice(len(chances), size, replace=False, p=chances / chances.sum()))


def report(name, trials):
    """`trials` give the true value, the estimate, its interval and the labelled examples' plain value."""
    true, values, intervals, plain = zip(*trials, strict=True)
    low, high = np.array(intervals).T
    errors = [value - it for it, value in zip(true, values, strict=True) if value is not None]
    print(
        f"{name}: covers {np.mean((low <= true) & (true <= high)):.1%} of {len(true)}, {np.mean(high - low):.3f} wide, "
        f"bias {np.mean(errors):+.4f} (labelled alone {np.mean(np.subtract(plain, true)):+.4f}), "
        f"no value in {len(true) - len(errors)}",
        flush=True,
    )
    return np.mean(high - low)


def trial(metric, truth, prediction, labelled, **more):
    score, guess = (roc_auc_score, more["scores"]) if metric == "roc_auc" else (TRUE[metric], prediction)
    return (
        score(truth, guess),
        *estimate(metric, truth, prediction, labelled, **more),
        score(truth[labelled], guess[labelled]),
    )


def guesses(rng, truth, right, shares):
    """Right with the chance `right`, and otherwise another class, by the classes' shares."""
    wrong = rng.choice(len(shares), len(truth), p=shares)
    wrong = np.where(wrong == truth, (truth + 1) % len(shares), wrong)
    return np.where(rng.random(len(truth)) < right, truth, wrong)


def audits(rng, trials):
    prediction = np.repeat([1, 0], [3000, 90_000])
    for missed in (0.001, 0.003, 0.01, 0.03):
        found = []
        for _ in range(trials):
            truth = (rng.random(len(prediction)) < np.where(prediction, 0.8, missed)).astype(int)
            found.append(
                trial("recall", truth, prediction, pick(rng, 300, prediction) | pick(rng, 300, 1 - prediction))
            )
        report(f"recall, 300 flagged and 300 of 90,000 others, {missed:.1%} missed", found)


def many_classes(rng, trials):
    shares = 1 / np.arange(3, 23)
    shares, rights = shares / shares.sum(), np.linspace(0.85, 0.5, 20)
    for metric, size, rare in (
        ("accuracy", 300, 10),
        ("accuracy", 1500, 10),
        ("macro_f1", 200, 1),
        ("macro_f1", 200, 10),
    ):
        found = []
        for _ in range(trials):
            truth = rng.choice(20, 20_000, p=shares)
            prediction = guesses(rng, truth, rights[truth], shares)
            found.append(trial(metric, truth, prediction, pick(rng, size, np.where(prediction >= 10, rare, 1.0))))
        report(f"{metric}, 20 classes, {size} labels, rare ones {rare} times as often", found)


def scored(rng, size=20_000):
    scores = rng.beta(0.5, 3, size)
    return (rng.random(size) < scores).astype(int), (scores >= 0.3).astype(int), scores


def high_scores_first(rng, trials):
    for metric, name in (
        ("precision", "smoothly"),
        ("recall", "the top 200 and 300 at random"),
        ("roc_auc", "smoothly"),
    ):
        found = []
        for _ in range(trials):
            truth, prediction, scores = scored(rng)
            labelled = pick(rng, 500, np.exp(5 * scores))
            if name != "smoothly":
                labelled = marked(len(truth), np.argsort(-scores)[:200]) | pick(rng, 300, np.ones(len(truth)))
            found.append(trial(metric, truth, prediction, labelled, scores=scores))
        report(f"{metric}, high scores first, {name}", found)


def large_runs(rng, trials):
    """So many examples that they are merged into entries, and with the most labels, also dealt into blocks."""
    for metric, size in itertools.product(("recall", "roc_auc"), (5000, 100_000)):
        found = []
        for _ in range(trials):
            truth, prediction, scores = scored(rng, 600_000)
            found.append(trial(metric, truth, prediction, pick(rng, size, np.exp(3 * scores)), scores=scores))
        report(f"{metric}, 600,000 examples, {size:,} labels, high scores first", found)


def clusters(rng, trials):
    found, cluster = [], np.repeat(np.arange(1000), 10)
    for _ in range(trials):
        truth = rng.integers(0, 2, len(cluster))
        prediction = np.where(rng.random(len(truth)) < rng.beta(2, 0.7, 1000)[cluster], truth, 1 - truth)
        found.append(trial("accuracy", truth, prediction, pick(rng, 50, np.ones(1000))[cluster], cluster=cluster))
    report("accuracy, 50 whole clusters of 10", found)


def judges(rng, trials):
    from ppi_py import ppi_mean_ci

    for agrees in (0.75, 0.9, 0.97):
        found, theirs, alone = [], [], []
        for _ in range(trials):
            truth = (rng.random(10_000) < 0.7).astype(int)
            judged, labelled = guesses(rng, truth, agrees, [0.5, 0.5]), pick(rng, 300, np.ones(len(truth)))
            found.append(trial("prevalence", truth, judged, labelled))
            low, high = ppi_mean_ci(
                *(it.astype(float) for it in (truth[labelled], judged[labelled], judged[~labelled])), alpha=0.05
            )
            theirs.append(float(high[0] - low[0]))
            alone.append(np.ptp(wilson(truth[labelled].mean(), 300)))
        width = report(f"prevalence by a judge that agrees {agrees:.0%} of the time", found)
        print(
            f"  {width / np.mean(theirs):.3f} of PPI++'s width, and worth {(np.mean(alone) / width) ** 2:.1f} times "
            "the labels"
        )


def rivals(rng, lead, classes, size=20_000, differ=0.06):
    """Two runs that differ on a share of the examples, of which the second is `lead` more accurate."""
    truth, chance = rng.integers(0, classes, size), rng.random(size)
    first, other = (
        guesses(rng, truth, 0.85, np.ones(classes) / classes),
        (truth + rng.integers(1, classes, size)) % classes,
    )
    predictions = [first.copy(), first.copy()]
    for side, cases in enumerate([chance < (differ - lead) / 2, (chance >= (differ - lead) / 2) & (chance < differ)]):
        predictions[side][cases], predictions[1 - side][cases] = truth[cases], other[cases]
    return truth, predictions


def rounds_of_sampling(rng, metric, truth, predictions, size, rounds):
    """The test after each round."""
    picked = np.full(len(truth), -1)
    for number in range(rounds):
        places, groups = chosen(rng, metric, truth, predictions, picked >= 0, size)
        picked[places] = number
        yield gap(metric, truth, predictions, picked >= 0, drawn=groups, picked=picked)


def found_share(tests):
    return f"{np.mean([test.p_value is not None and test.p_value < 0.05 for test in tests]):.1%} of {len(tests)}"


def power(rng, trials):
    for classes in (2, 10):
        tests = [
            next(rounds_of_sampling(rng, "accuracy", *rivals(rng, 0.01, classes), 300, 1)) for _ in range(2 * trials)
        ]
        print(f"a 1-point gap, {classes} classes, 300 chosen labels: found in {found_share(tests)}", flush=True)
    for size in (300, 3000, 4500):
        tests = [gap("accuracy", *rivals(rng, 0.01, 2), pick(rng, size, np.ones(20_000))) for _ in range(trials)]
        print(f"a 1-point gap, 2 classes, {size} random labels: found in {found_share(tests)}", flush=True)


def false_alarms(rng, trials):
    for metric, classes in (("accuracy", 2), ("macro_f1", 10)):
        tests = [gap(metric, *rivals(rng, 0, classes), pick(rng, 500, np.ones(20_000))) for _ in range(5 * trials)]
        print(f"equal runs, {metric}, 500 random labels: alarms in {found_share(tests)}", flush=True)


def rounds(rng, trials):
    for metric, classes in (("accuracy", 2), ("macro_f1", 10)):
        looks = [list(rounds_of_sampling(rng, metric, *rivals(rng, 0, classes), 100, 5)) for _ in range(trials)]
        least = [min(tests, key=lambda it: it.p_value or 1) for tests in looks]
        first = [tests[0] for tests in looks]
        print(
            f"equal runs, {metric}, rounds of 100: {found_share(first)} after one, {found_share(least)} in five",
            flush=True,
        )


def gate(rng, trials):
    """Fresh examples each night, of which half the flagged ones and 5% of the others get a label."""
    outcomes = []
    for _ in range(trials):
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder, "store.duckdb"))
            for night in (1, 2):
                truth, prediction, _ = scored(rng, 4000)
                known = np.where(rng.random(4000) < np.where(prediction, 0.5, 0.05), truth, None)
                ids = [f"{night}-{n}" for n in range(4000)]
                store.ingest(name="m", at=f"2026-03-0{night}", partial=True, id=ids, truth=known, prediction=prediction)
            found = store.check("m", baseline="m~1")
            outcomes.append((found.decided and not found.passed, not found.decided))
    print(
        "check of an unchanged model: fails {:.1%}, undecided {:.1%}".format(*np.mean(outcomes, axis=0)), f"of {trials}"
    )


def real(rng, trials, data):
    emoji, *teams = (
        np.loadtxt(data / "emoji" / it, int)
        for it in ("us_test.labels", *(f"team{n}/english.output.txt" for n in (1, 2)))
    )
    images = [pd.read_csv(data / f"imagenet/{name}.csv") for name in ("resnet34", "mobilenetv3_large_100")]
    imagenet, *nets = images[0].true_label.to_numpy(), *(it.pred_label.to_numpy() for it in images)
    human, judge, model = (
        pd.read_csv(data / f"relevance/{name}.csv", index_col="id").sort_index().iloc[:, 0].to_numpy()
        for name in ("human", "judge", "model")
    )
    is_rare = np.bincount(teams[1])[teams[1]] < np.median(np.bincount(teams[1]))
    for metric in ("accuracy", "macro_f1"):
        labelled = (pick(rng, 1500, np.where(is_rare, 10, 1.0)) for _ in range(trials))
        report(
            f"emoji, {metric}, 1,500 labels, rare classes ten times as often",
            [trial(metric, emoji, teams[1], it) for it in labelled],
        )
        labelled = (pick(rng, 2000, np.ones(len(imagenet))) for _ in range(trials // 2))
        report(f"ImageNet, {metric}, 2,000 random labels", [trial(metric, imagenet, nets[0], it) for it in labelled])
    draws = [pick(rng, 300, np.ones(len(human))) for _ in range(trials)]
    widths = [
        report(f"relevance, F1, 300 labels{how}", [trial("f1", human, model, it, **more) for it in draws])
        for how, more in (("", {}), (" and a judge's", {"judged": judge}))
    ]
    print(f"  the judge is worth {(widths[0] / widths[1]) ** 2:.2f} times the labels")
    for name, truth, both in (
        ("emoji", emoji, teams),
        ("ImageNet", imagenet, nets),
        ("relevance", human, [model, judge]),
    ):
        true, count = (
            accuracy_score(truth, both[1]) - accuracy_score(truth, both[0]),
            trials // (4 if name == "ImageNet" else 1),
        )
        ours = [next(rounds_of_sampling(rng, "accuracy", truth, both, 300, 1)) for _ in range(count)]
        plain = [gap("accuracy", truth, both, pick(rng, 300, np.ones(len(truth)))) for _ in range(count)]
        narrow, wide = (np.mean([it.high - it.low for it in tests]) for tests in (ours, plain))
        covers = np.mean([it.low <= true <= it.high for it in ours])
        print(
            f"{name}, gap in accuracy, 300 chosen labels: covers {covers:.1%} of {count}, worth "
            f"{(wide / narrow) ** 2:.1f} times as many random ones",
            flush=True,
        )


def timing(rng, trials):
    """Whole commands on two runs of 200,000 examples, with a tenth labelled and with all."""
    from benchmarks.speed import evalstore, race

    truth, predictions = rivals(rng, 0.01, 10, 200_000)
    with tempfile.TemporaryDirectory() as folder:
        stores = [Store(Path(folder, f"{name}.duckdb")) for name in ("partial", "full")]
        for store, size in zip(stores, (20_000, 200_000), strict=True):
            store.truth("t", id=np.arange(size), truth=truth[:size])
            for name, prediction in zip("ab", predictions, strict=True):
                store.ingest(name=name, test_set="t", partial=True, id=np.arange(len(truth)), prediction=prediction)
        Path(folder, "fix.csv").write_text(f"id,truth\n0,{(truth[0] + 1) % 10}\n")
        for words in (
            "runs",
            "metrics a",
            "metrics a --intervals",
            "compare a b",
            "check b --baseline a",
            f"report -o {folder}/r.html",
            f"truth t {folder}/fix.csv",
        ):
            ours, full = race(3, *[[evalstore(*words.split())]] * 2, start_from=[it.path for it in stores])
            print(
                f"{words.split(folder)[0]}: {ours.seconds:.2f} s, {ours.seconds / full.seconds:.2f} times a fully "
                "labelled run's",
                flush=True,
            )


PARTS = {
    it.__name__: it
    for it in (
        audits,
        many_classes,
        high_scores_first,
        large_runs,
        clusters,
        judges,
        power,
        false_alarms,
        rounds,
        gate,
        timing,
        real,
    )
}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the trials to run")
    parser.add_argument("--data", type=Path)
    given = parser.parse_args()
    for part in given.parts or [name for name in PARTS if name != "real" or given.data]:
        start = time.monotonic()
        PARTS[part](np.random.default_rng(0), round(200 * given.scale), *[given.data] * (part == "real"))
        print(f"({part} took {time.monotonic() - start:.0f} s)", flush=True)
