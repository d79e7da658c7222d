"""Simulations where the example is not the unit, or not every example is shared. `benchmarks.simulate` runs them."""

import itertools
from types import SimpleNamespace

import numpy as np
from scipy import special, stats

from benchmarks.worlds import RESAMPLES, Cells, joint, model, outcome, share, value_of
from evalstore.compare.pairing import decide
from evalstore.db.catalog import RunSchema
from evalstore.metrics.names import parse
from evalstore.scoring.intervals import of_sample
from evalstore.stats.significance import GapTest, within_margin
from evalstore.stats.sweeps import GroupValues, between, corrected_in_sweep, interval_of, lending, of_seeds
from evalstore.tasks.examples import Overlap

ACCURACY, THREE = parse("accuracy"), [0.5, 0.3, 0.2]


def within(spec, tests, margin):
    return {"within margin": share([within_margin(spec.metric, test, margin) == "yes" for test in tests])}


def clustered(session, name, count, trials, *, gap=0.0, declared=True, spread=1.0):
    """Cluster sizes are lognormal about 20. In each cluster, each model's recall is its own, from 0.6 to 1."""
    rng, spec = np.random.default_rng(count), parse(name)
    pair, alone = (Cells.of(session, 3, runs, spec) for runs in (2, 1))
    true = [value_of(name, np.array(THREE)[:, None] * model([recall] * 3)) for recall in (0.8, 0.8 - gap)]
    levels = np.linspace(0.6, 1, 9)
    chances = np.array([joint(THREE, model([a] * 3), model([b - gap] * 3)).ravel() for a in levels for b in levels])
    tests, own = [], []
    for trial in range(trials):
        sizes = np.ceil(rng.lognormal(3, spread, count)).astype(int)
        counts = rng.multinomial(sizes, rng.choice(chances, count)).reshape(count, 3, 3, 3)
        both, first = (
            cells.in_clusters(part) if declared else cells.filled(part.sum(axis=0))
            for cells, part in ((pair, counts), (alone, counts.sum(axis=3)))
        )
        tests.append(GapTest(session, [both], RESAMPLES, trial).of_metric())
        if not gap:
            low, high = of_sample(session, first, 200, trial)[1]
            own.append(low <= true[0] <= high)
    found = outcome(tests, true[1] - true[0]) | {"own coverage": share(own)}
    return found | (within(spec, tests, true[0] - true[1]) if gap else {})


def clusters(session, scale):
    for name, count, trials, options in (
        ("accuracy", 40, 1500, {}),
        ("macro_f1", 40, 1500, {}),
        ("accuracy", 10, 600, {}),
        ("accuracy", 40, 600, {"spread": 2.0}),
        ("accuracy", 40, 600, {"gap": 0.05}),
        ("accuracy", 40, 300, {"declared": False}),
    ):
        found = clustered(session, name, count, round(trials * scale), **options)
        yield f"{name}, {count} clusters of unequal size {options or ''}", trials, found


def partly_shared(session, world, trials, size=1000):
    """Two equal models, whose test sets differ as `world` says. The product decides what they are compared on."""
    rng, spec = np.random.default_rng(5), parse("macro_f1")
    pair, alone = (Cells.of(session, 3, runs, spec) for runs in (2, 1))
    chances = joint([0.9, 0.07, 0.03] if world == "fresh" else THREE, model([0.8] * 3), model([0.8] * 3)).ravel()
    run = SimpleNamespace(run=SimpleNamespace(examples=size), schema=RunSchema(has_ids=True))
    tests, paired = [], []
    for trial in range(trials):
        (before, first, second), fresh = (
            np.unravel_index(rng.choice(27, size, p=chances), (3, 3, 3)) for _ in range(2)
        )
        # A fifth of the examples are replaced by others with new ids, or all by others under the old ids.
        replaced = np.arange(size) < (size if world == "fresh" else size // 5)
        after, second = np.where(replaced, fresh[0], before), np.where(replaced, fresh[2], second)
        common = ~replaced | (world == "fresh")
        if world == "relabelled":
            after = np.where(rng.random(size) < 0.02, rng.integers(0, 3, size), after)
        elif world == "relabelled to suit":
            after = np.where(rng.random(size) < 0.25, second, after)
        same = common & (before == after)
        chance = np.bincount(before[common], minlength=3) @ np.bincount(after[common], minlength=3) / common.sum() ** 2
        overlap = Overlap(common.sum(), common.sum() - same.sum(), same.sum(), chance)
        paired.append(decide((run, run), pair.sample.datasets, overlap, by_id=True).matched)
        if paired[-1]:
            samples = [pair.filled(np.bincount((before * 9 + first * 3 + second)[same], minlength=27))]
        else:
            samples = [alone.filled(np.bincount(t * 3 + p, minlength=9)) for t, p in ((before, first), (after, second))]
        tests.append(GapTest(session, samples, RESAMPLES, trial).of_metric())
    return outcome(tests) | {"paired": share(paired)}


def shared_examples(session, scale):
    for world, trials in (("relabelled", 1500), ("fresh", 1000), ("relabelled to suit", 300)):
        yield f"macro_f1, partly shared, {world}", trials, partly_shared(session, world, round(trials * scale))


def seeded(count, shifts, trials, *, worse=0.0, failing=0.0, size=1000):
    """An example is right where its ease, the configuration's knack for it, and the seed's luck sum to over 0.

    `shifts` are the deviations of a whole seed's luck in the two configurations. With chance `failing`, a seed of
    the second fails to train, and its other seeds make up for that on average.
    """
    rng = np.random.default_rng(count)
    weights = rng.multinomial(size, np.full(size, 1 / size), 200) / size
    scales, true = np.sqrt(1 + 0.3**2 + 0.3**2 + np.square(shifts)), [0.8, 0.8 - worse]
    means = special.ndtri([true[0], (true[1] - failing * 0.5) / (1 - failing)]) * scales
    tests, own, newest = [], [], []
    for _ in range(trials):
        ease, groups, last = rng.normal(size=size), [], []
        for side in (0, 1):
            failed = rng.random((count, 1)) < failing * side
            luck = rng.normal(np.where(failed, 0, means[side]), shifts[side], (count, 1))
            right = ease + rng.normal(0, 0.3, size) + rng.normal(0, 0.3, (count, size)) + luck > 0
            groups.append(GroupValues(right.mean(axis=1).tolist(), None, weights @ right.mean(axis=0), size))
            last.append(right[-1])
        tests.append(between(ACCURACY, *groups, 0))
        low, high = interval_of(ACCURACY, groups[0], 0)
        own.append(low <= true[0] <= high)
        newest.append(abs(int(last[1].sum()) - int(last[0].sum())) - 1 > 1.96 * np.sqrt((last[0] != last[1]).sum()))
    found = outcome(tests, -worse) | {"own coverage": share(own), "significant on one seed": share(newest)}
    return found | (within(ACCURACY, tests, worse) if worse else {})


def seeds(session, scale):
    for count in (3, 5):
        for shifts, options in (
            ((0.0, 0.0), {}),
            ((0.08, 0.08), {}),
            ((0.0, 0.2), {}),
            ((0.08, 0.08), {"worse": 0.05}),
            ((0.02, 0.02), {"failing": 0.15}),
        ):
            found = seeded(count, shifts, round(4000 * scale), **options)
            yield f"accuracy, {count} seeds that shift by {shifts} {options or ''}", 4000, found


def swept(trials, *, lead=0.0, size=2000, shift=0.005, noisy=1.0, own=0.5, groups=10, count=3):
    """Configurations at an accuracy of 0.8, of which the first is `lead` ahead, and `noisy` times as unsteady.

    A seed's accuracy shifts by `shift`. An example's fate is the seed's `own` luck for that share of its variance.
    """
    rng, found = np.random.default_rng(size), []
    weights = rng.multinomial(size, np.full(size, 1 / size), 200).T.astype(np.float32) / size
    plain = np.hypot(shift, np.sqrt(own * 0.18 / size))
    shifts = np.sqrt(np.r_[noisy**2 - 1, np.zeros(groups - 1)] * plain**2 + shift**2)
    for _ in range(trials):
        means = 0.8 + lead * (np.arange(groups) == 0) + rng.normal(0, shifts, (count, groups))
        luck = np.sqrt(1 - own) * rng.normal(size=size) + np.sqrt(own) * rng.normal(size=(groups, count, size))
        right = (luck < special.ndtri(np.clip(means.T, 0, 1))[..., None]).astype(np.float32)
        scores = lending({n: of_seeds(it.mean(axis=1).tolist(), it @ weights, size) for n, it in enumerate(right)})
        order = sorted(scores, key=lambda n: -scores[n].mean)
        tests = [between(ACCURACY, scores[a], scores[b], 0) for a, b in itertools.combinations(order, 2)]
        is_split = [it.verdict != "inconclusive" for it in corrected_in_sweep(ACCURACY, tests, groups - 1, groups)]
        found.append((all(is_split[: groups - 1]) and not (lead and order[0]), any(is_split)))
    alone, split = zip(*found, strict=True)
    return {"leads alone": share(alone)} | ({} if lead else {"some pair is split": share(split)})


def sweeps(session, scale):
    for options in (
        {"lead": 0.04},
        {"lead": 0.04, "size": 1000},
        {"lead": 0.04, "size": 5000, "shift": 0.01},
        {},
        {"own": 1.0, "shift": 0.0},
        {"own": 0.1, "shift": 0.02},
        {"noisy": 5},
        {"noisy": 5, "own": 0.1, "shift": 0.01},
        {"noisy": 5, "groups": 4},
    ):
        yield f"accuracy, a sweep with {options or 'equal groups'}", 2000, swept(round(2000 * scale), **options)


def _fold_accuracies(x, truth, fold):
    """Of a nearest-centroid classifier that is trained on the other folds."""
    training = (fold != np.arange(fold.max() + 1)[:, None]).astype(float)
    plus, minus = ((mask := training * (truth == sign)) @ x / mask.sum(axis=1)[:, None] for sign in (1, -1))
    right = ((x - (plus + minus)[fold] / 2) * (plus - minus)[fold]).sum(axis=1) * truth > 0
    return (np.bincount(fold, right) / np.bincount(fold)).tolist()


def cross_validated(count, trials, *, signal=0.25, size=300, features=10, repeats=1):
    """Two classifiers, really trained on each fold, on two sets of features that are equally good."""
    rng, first = np.random.default_rng(count), np.arange(size) % count
    tests, plain = [], []
    for _ in range(trials):
        truth, groups = rng.choice([-1, 1], size), []
        splits = [first, *(rng.permutation(first) for _ in range(repeats - 1))]
        for _ in range(2):
            x = rng.normal(size=(size, features)) + signal * truth[:, None]
            values = [value for fold in splits for value in _fold_accuracies(x, truth, fold)]
            groups.append(GroupValues(values, range(len(values)), units=size))
        tests.append(between(ACCURACY, *groups, count))
        gaps = np.subtract(groups[1].values, groups[0].values)
        plain.append(abs(gaps.mean()) / max(gaps.std(ddof=1), 1e-12) * len(gaps) ** 0.5)
    return outcome(tests) | {
        "significant by a plain t-test": share(np.array(plain) > stats.t.ppf(0.975, len(gaps) - 1))
    }


def folds(session, scale):
    for count, repeats in ((5, 1), (10, 1), (5, 5)):
        for signal in (0.25, 0.05):
            found = cross_validated(count, round(4000 * scale), signal=signal, repeats=repeats)
            yield f"accuracy, {count} folds, {repeats} times, signal {signal}", 4000, found
