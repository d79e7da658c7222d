"""Are the statistics right? False alarms, coverage and power, by seeded simulation.

python -m benchmarks.simulate [--scale 0.1] [PART...]
"""

import argparse
import math

import numpy as np

from benchmarks import worlds
from benchmarks.worlds import Cells, is_thin, joint, model, value_of
from evalstore.compare import delong
from evalstore.compare.contrast import Contrast, SlicePlace
from evalstore.compare.significance import GapTest, by_delong
from evalstore.db.session import open_session
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import parse
from evalstore.monitor import gate
from evalstore.sampling.bootstrap import spread
from evalstore.sampling.cells import Population
from evalstore.sampling.scorers import scorers_for
from evalstore.scoring.intervals import from_spread
from evalstore.stats.changepoints import find_shifts

# A quarter of the default, which only adds noise to the deviation, and so counts against the product.
RESAMPLES = 500
SHARES = {"balanced": [0.25] * 4, "skewed": [0.6, 0.25, 0.12, 0.03]}
# For the gate: the metric, each class's share and its usual recall.
FIVE_CLASSES = ("macro_f1", [0.4, 0.27, 0.18, 0.12, 0.03], [0.9] * 5)
RARE_POSITIVE = ("f1", [0.96, 0.04], [0.995, 0.6])


def share(flags):
    return float(np.mean(flags)) if len(flags) else None


def own_interval(session, sample, value, seed):
    found = spread(session, sample, RESAMPLES, seed).specs
    return from_spread(sample.scorer.specs[0].metric, value, found.mean[0], found.deviation[0], sample.effective_size)


def comparison(session, name, chances, size, trials, *, own=False):
    """How often a paired comparison is significant, and how often its interval, or a run's own, holds the truth."""
    rng, spec, classes = np.random.default_rng(size), parse(name), len(chances)
    pair, alone = (Cells.of(session, classes, runs, spec) for runs in (2, 1))
    true = [value_of(name, chances.sum(axis=axis)) for axis in (2, 1)]
    alarms, covered, own_covered, thin = [], [], [], []
    for trial in range(trials):
        counts = rng.multinomial(size, chances.ravel()).reshape(chances.shape)
        first, second = counts.sum(axis=2), counts.sum(axis=1)
        values = (value_of(name, first), value_of(name, second))
        test = GapTest(session, [pair.filled(counts)], RESAMPLES, trial).of_metric(values)
        if test.p_value is None:
            continue
        alarms.append(test.p_value < 0.05)
        covered.append(test.low <= true[1] - true[0] <= test.high)
        thin.append(is_thin(first, second))
        if own:
            low, high = own_interval(session, alone.filled(first), test.baseline_value, trial)
            own_covered.append(low <= true[0] <= high)
    sound = ~np.array(thin)
    found = {"significant": share(alarms), "flagged thin": share(thin), "coverage": share(covered)}
    found["coverage, unflagged"] = share(np.array(covered)[sound]) if sound.mean() > 0.2 else None
    if own:
        found["own coverage"] = share(own_covered)
        found["own coverage, unflagged"] = share(np.array(own_covered)[sound]) if sound.mean() > 0.2 else None
    return found


def equal_models(session, scale):
    for shape, shares in SHARES.items():
        for size in (200, 2000):
            chances = joint(shares, model([0.65] * 4), model([0.65] * 4))
            yield (
                f"macro_f1, {shape}, {size} rows",
                5000,
                comparison(session, "macro_f1", chances, size, round(5000 * scale), own=True),
            )


def tiny_classes(session, scale):
    """Two of the classes have about two examples and five."""
    chances = joint([0.5, 0.493, 0.005, 0.002], model([0.97, 0.97, 0.5, 0.5]), model([0.97, 0.97, 0.5, 0.5]), alike=0)
    yield (
        "macro_f1, two tiny classes, 1000 rows",
        2000,
        comparison(session, "macro_f1", chances, 1000, round(2000 * scale)),
    )


def unequal_models(session, scale):
    for shape, shares in SHARES.items():
        for size in (200, 2000):
            chances = joint(shares, model([0.62] * 4), model([0.67] * 4))
            yield (
                f"macro_f1 with a gap, {shape}, {size} rows",
                5000,
                comparison(session, "macro_f1", chances, size, round(5000 * scale)),
            )


def binary(recall, false_alarms):
    return np.array([[1 - false_alarms, false_alarms], [1 - recall, recall]])


def unlike_models(session, scale):
    """A bold model and a timid one, whose metric is the same."""
    pairs = {"precision": (binary(0.8, 0.3), binary(0.4, 0.15)), "f1": (binary(0.8, 0.4), binary(2 / 3, 2 / 9))}
    for name, (bold, timid) in pairs.items():
        chances = joint([0.6, 0.4], bold, timid)
        assert math.isclose(value_of(name, chances.sum(axis=2)), value_of(name, chances.sum(axis=1)))
        for size in (200, 2000):
            yield (
                f"equal {name} at unlike recall, {size} rows",
                5000,
                comparison(session, name, chances, size, round(5000 * scale)),
            )


def many_classes(session, scale, classes=1000, each=50):
    rng, spec = np.random.default_rng(0), parse("macro_f1")
    recalls, truth = rng.uniform(0.5, 0.95, classes), np.repeat(np.arange(classes), each)
    neighbours = np.arange(1, 4)
    expected = np.diag(recalls)
    for step in neighbours:
        expected[np.arange(classes), (np.arange(classes) + step) % classes] = (1 - recalls) / len(neighbours)
    true, (scorer,) = value_of("macro_f1", expected), scorers_for([spec], worlds.TASK.capabilities, ACROSS_RUNS)
    alarms, covered, own = [], [], []
    for trial in range(round(300 * scale)):
        # As with any test set, the examples are drawn: a class has 50 on average.
        drawn, hard = rng.choice(truth, len(truth)), rng.random(len(truth))
        luck = [np.where(rng.random(len(truth)) < 0.7, hard, rng.random(len(truth))) for _ in range(2)]
        guesses = [
            np.where(u < recalls[drawn], drawn, (drawn + rng.choice(neighbours, len(truth))) % classes) for u in luck
        ]
        runs = worlds.datasets(session, classes, drawn, guesses)
        seen = [
            value_of("macro_f1", np.bincount(drawn * classes + g, minlength=classes**2).reshape(classes, -1))
            for g in guesses
        ]
        test = GapTest(session, [Population(session, scorer, runs).sample()], 200, trial).of_metric(tuple(seen))
        low, high = own_interval(session, Population(session, scorer, runs[:1]).sample(), seen[0], trial)
        alarms.append(test.p_value < 0.05)
        covered.append(test.low <= 0 <= test.high)
        own.append(low <= true <= high)
    yield (
        f"macro_f1, {classes:,} classes of {each}",
        300,
        {"significant": share(alarms), "coverage": share(covered), "own coverage": share(own)},
    )


def score_value(name, truth, scores):
    from sklearn import metrics

    if name == "ece":
        return float(np.abs(np.bincount(np.ceil(scores * 10).astype(int), truth - scores)).sum() / len(truth))
    by_name = {"roc_auc": metrics.roc_auc_score, "average_precision": metrics.average_precision_score}
    return (by_name | {"log_loss": metrics.log_loss, "brier": metrics.brier_score_loss})[name](truth, scores)


def score_metrics(session, scale, size=500):
    """Two interchangeable scorers that share half their noise."""
    for name in ("roc_auc", "average_precision", "log_loss", "brier", "ece"):
        rng, spec, alarms = np.random.default_rng(1), parse(name), []
        for trial in range(round(2000 * scale)):
            truth, shared = (rng.random(size) < 0.25).astype(int), rng.normal(size=size)
            scores = [
                1 / (1 + np.exp(1.2 - 1.6 * truth - 0.8 * shared - 0.8 * rng.normal(size=size))) for _ in range(2)
            ]
            runs = worlds.datasets(session, 2, truth, [truth, truth], scores)
            (scorer,) = scorers_for([spec], runs[0].capabilities, ACROSS_RUNS)
            values = tuple(score_value(name, truth, own) for own in scores)
            if spec.metric.has_delong:
                test = by_delong(spec.metric, values, delong.variance(session, runs, spec), truth.sum())
            else:
                population = Population(session, scorer, runs)
                test = GapTest(session, [population.sample()], 200, trial).of_metric(values)
                population.close()
            alarms.append(test.p_value < 0.05)
        yield f"{name}, {size} rows", 2000, {"significant": share(alarms)}


def gate_failures(session, tonight, trials, *, fresh, slices, world=FIVE_CLASSES):
    """The share of nights that fail, where `tonight` is each class's recall."""
    name, shares, usual = world
    rng, spec, size = np.random.default_rng(2), parse(name), len(shares)
    chances = joint(shares, model(usual), model(tonight), alike=0 if fresh else 0.7)
    whole, part = (Cells.of(session, size, 1 if fresh else 2, spec, names) for names in (["recall", "precision"], []))

    def read(cells, first, second):
        """The cells, and each run's confusion matrix. A fresh night has nothing to do with the baseline's examples."""
        matrices = first.sum(axis=2), (second if fresh else first).sum(axis=1)
        return [cells.filled(matrix) for matrix in matrices] if fresh else [cells.filled(first)], matrices

    failed = []
    for trial in range(trials):
        nights = [[rng.multinomial(rows, chances.ravel()).reshape(chances.shape) for rows in slices] for _ in range(2)]
        samples, matrices = read(whole, *map(sum, nights))
        sliced = []
        for number, pair in enumerate(zip(*nights, strict=True) if len(slices) > 1 else ()):
            sliced.append((SlicePlace("slice", str(number), slices[number]), None, read(part, *pair)[0]))
        classes = [tuple(worlds.class_row(matrix, index) for matrix in matrices) for index in range(size)]
        values = tuple(value_of(name, matrix) for matrix in matrices)
        contrast = Contrast(("baseline", "run"), None, values, values, [samples], classes, sliced)
        failed.append(
            not all(rule.passed for rule in gate.judge(session, contrast, spec, gate.GateRules("baseline"), trial))
        )
    return {"failed": share(failed)}


def nightly_gate(session, scale):
    for fresh in (False, True):
        kind = "fresh examples" if fresh else "fixed test set"
        for what, recalls, slices, trials in (
            ("healthy", [0.9] * 5, [2000], 2000),
            ("healthy, slices of 1,700, 250, 40 and 10", [0.9] * 5, [1700, 250, 40, 10], 1000),
            ("rare recall 0.9 to 0.45", [0.9] * 4 + [0.45], [2000], 500),
        ):
            yield (
                f"gate, {kind}, {what}",
                trials,
                gate_failures(session, recalls, round(trials * scale), fresh=fresh, slices=slices),
            )
        options = {"fresh": fresh, "slices": [100] * 10, "world": RARE_POSITIVE}
        found = gate_failures(session, RARE_POSITIVE[2], round(500 * scale), **options)
        yield f"gate, {kind}, healthy, 4% positives in ten slices of 100", 500, found


def history(session, scale):
    rng, trials = np.random.default_rng(3), round(2000 * scale)
    shapes = {
        "healthy": [0] * 30,
        "3 sd down from run 21": [0] * 20 + [-3] * 10,
        "6 sd down for the last 2": [0] * 28 + [-6] * 2,
    }
    for name, shape in (shapes | {"6 sd down for runs 13 to 17": [0] * 12 + [-6] * 5 + [0] * 13}).items():
        found = [[index for index, _ in find_shifts(list(shape + rng.normal(size=30)))] for _ in range(trials)]
        start = next((index for index, level in enumerate(shape) if level), None)
        near = (
            {}
            if start is None
            else {"within one run": share([any(abs(i - start) <= 1 for i in cuts) for cuts in found])}
        )
        yield f"30 runs, {name}", 2000, {"any shift": share([bool(cuts) for cuts in found])} | near


PARTS = {
    part.__name__: part
    for part in (
        equal_models,
        unlike_models,
        tiny_classes,
        nightly_gate,
        score_metrics,
        many_classes,
        history,
        unequal_models,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the trials to run")
    arguments = parser.parse_args()
    with open_session() as session:
        session.run("SET threads = 1")  # The queries are tiny, and starting threads would cost more than they do.
        for name in arguments.parts or PARTS:
            for label, trials, found in PARTS[name](session, arguments.scale):
                figures = "; ".join(f"{key} {value:.1%}" for key, value in found.items() if value is not None)
                print(f"{label} ({round(trials * arguments.scale):,} trials): {figures}", flush=True)


if __name__ == "__main__":
    main()
