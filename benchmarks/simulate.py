"""Are the statistics right? False alarms, coverage and power, by seeded simulation.

python -m benchmarks.simulate [--scale 0.1] [PART...]
"""

import argparse
import math
import time

import numpy as np

from benchmarks import simulated_gate, simulated_units, worlds
from benchmarks.worlds import RESAMPLES, SHARES, Cells, binary, is_thin, joint, model, outcome, share, value_of
from evalstore.db.session import open_session
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import parse
from evalstore.scoring.intervals import of_sample
from evalstore.stats import delong
from evalstore.stats.cells import Population
from evalstore.stats.scorers import scorers_for
from evalstore.stats.significance import GapTest, by_delong, within_margin


def comparison(session, name, chances, size, trials, *, own=False, other_size=None):
    """Tests of a gap on `trials` test sets. With `other_size`, the second run has that many examples of its own."""
    rng, spec, classes = np.random.default_rng(size), parse(name), len(chances)
    pair, alone = (Cells.of(session, classes, runs, spec) for runs in (2, 1))
    true = [value_of(name, chances.sum(axis=axis)) for axis in (2, 1)]
    tests, own_covered, thin = [], [], []
    for trial in range(trials):
        counts = rng.multinomial(size, chances.ravel()).reshape(chances.shape)
        first, second, samples = counts.sum(axis=2), counts.sum(axis=1), [pair.filled(counts)]
        if other_size:
            second = rng.multinomial(other_size, chances.sum(axis=1).ravel()).reshape(first.shape)
            samples = [alone.filled(first), alone.filled(second)]
        values = (value_of(name, first), value_of(name, second))
        tests.append(GapTest(session, samples, RESAMPLES, trial).of_metric(values))
        thin.append(is_thin(first, second))
        if own:
            low, high = of_sample(session, alone.filled(first), RESAMPLES, trial)[1]
            own_covered.append(low <= true[0] <= high)
    found = outcome(tests, true[1] - true[0]) | {"flagged thin": share(thin), "own coverage": share(own_covered)}
    if true[1] < true[0] - 1e-9:
        found["within margin"] = share([within_margin(spec.metric, it, true[0] - true[1]) == "yes" for it in tests])
    return found


def equal_models(session, scale):
    for shape, shares in SHARES.items():
        chances = joint(shares, model([0.65] * 4), model([0.65] * 4))
        for size in (200, 2000):
            found = comparison(session, "macro_f1", chances, size, round(1500 * scale), own=True)
            yield f"macro_f1, {shape}, {size} rows", 1500, found
    found = comparison(session, "macro_f1", chances, 2000, round(1500 * scale), other_size=300)
    yield "macro_f1, skewed, unpaired, 2000 and 300 rows", 1500, found
    # Two of the classes have about two examples and five.
    chances = joint([0.5, 0.493, 0.005, 0.002], model([0.97, 0.97, 0.5, 0.5]), model([0.97, 0.97, 0.5, 0.5]), alike=0)
    found = comparison(session, "macro_f1", chances, 1000, round(1500 * scale))
    yield "macro_f1, two tiny classes, 1000 rows", 1500, found


def unequal_models(session, scale):
    for shape, shares in SHARES.items():
        chances = joint(shares, model([0.62] * 4), model([0.67] * 4))
        for size, trials in ((200, 3000), (2000, 500)):
            found = comparison(session, "macro_f1", chances, size, round(trials * scale))
            yield f"macro_f1 with a gap, {shape}, {size} rows", trials, found


def unlike_models(session, scale):
    """A bold model and a timid one, whose metric is the same."""
    for name, bold, timid in (
        ("precision", binary(0.8, 0.3), binary(0.4, 0.15)),
        ("precision", binary(0.9, 0.3), binary(0.12, 0.04)),
        ("f1", binary(0.8, 0.4), binary(2 / 3, 2 / 9)),
    ):
        chances = joint([0.6, 0.4], bold, timid)
        assert math.isclose(value_of(name, chances.sum(axis=2)), value_of(name, chances.sum(axis=1)))
        for size in (200, 2000):
            found = comparison(session, name, chances, size, round(1500 * scale))
            yield f"equal {name} at recalls of {bold[1, 1]:.2f} and {timid[1, 1]:.2f}, {size} rows", 1500, found


def margins(session, scale):
    """The margin is the true gap. With `alike` at 1, the worse model only ever breaks examples, the hardest case."""
    for name, shape, recalls, alike, size in (
        ("accuracy", "balanced", [0.89] * 4, 1, 60),
        ("accuracy", "balanced", [0.89] * 4, 1, 600),
        ("accuracy", "balanced", [0.88] * 4, 0.5, 2000),
        ("macro_f1", "skewed", [0.88] * 4, 0.5, 2000),
        ("macro_f1", "skewed", [0.9] * 3 + [0.85], 1, 1000),
    ):
        chances = joint(SHARES[shape], model([0.9] * 4), model(recalls), alike)
        found = comparison(session, name, chances, size, round(1000 * scale))
        yield f"margin, {name}, {shape}, recalls {recalls}, alike {alike}, {size} rows", 1000, found


def many_classes(session, scale, classes=1000, each=50):
    rng, spec = np.random.default_rng(0), parse("macro_f1")
    recalls, truth = rng.uniform(0.5, 0.95, classes), np.repeat(np.arange(classes), each)
    neighbours = np.arange(1, 4)
    expected = np.diag(recalls)
    for step in neighbours:
        expected[np.arange(classes), (np.arange(classes) + step) % classes] = (1 - recalls) / len(neighbours)
    true, (scorer,) = value_of("macro_f1", expected), scorers_for([spec], worlds.TASK.capabilities, ACROSS_RUNS)
    tests, own = [], []
    for trial in range(round(800 * scale)):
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
        populations = [Population(session, scorer, some) for some in (runs, runs[:1])]
        tests.append(GapTest(session, [populations[0].sample()], 200, trial).of_metric(tuple(seen)))
        low, high = of_sample(session, populations[1].sample(), 200, trial)[1]
        own.append(low <= true <= high)
        for population in populations:
            population.close()
    yield f"macro_f1, {classes:,} classes of {each}", 800, outcome(tests) | {"own coverage": share(own)}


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
        for trial in range(round(500 * scale)):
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
        yield f"{name}, {size} rows", 500, {"significant": share(alarms)}


PARTS = {
    part.__name__: part
    for part in (
        equal_models,
        unequal_models,
        unlike_models,
        margins,
        simulated_units.clusters,
        simulated_units.shared_examples,
        simulated_units.seeds,
        simulated_units.sweeps,
        simulated_units.folds,
        simulated_gate.nightly_gate,
        score_metrics,
        many_classes,
    )
}


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("parts", nargs="*", metavar="PART", help=", ".join(PARTS))
    parser.add_argument("--scale", type=float, default=1.0, help="the share of the trials to run")
    arguments = parser.parse_args()
    with open_session(own_engine=True) as session:
        session.run("SET threads = 1")  # The queries are tiny, and starting threads would cost more than they do.
        for name in arguments.parts or PARTS:
            for label, trials, found in PARTS[name](session, arguments.scale):
                figures = "; ".join(f"{key} {value:.1%}" for key, value in found.items() if value is not None)
                print(f"{label} ({round(trials * arguments.scale):,} trials): {figures}", flush=True)
    print(f"{time.process_time():.0f} s of CPU")


if __name__ == "__main__":
    main()
