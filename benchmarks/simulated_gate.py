"""The gate on simulated nights. `benchmarks.simulate` runs it."""

import numpy as np

from benchmarks import worlds
from benchmarks.worlds import Cells, joint, model, share, value_of
from evalstore.compare.contrast import Contrast, SliceCells, SlicePlace
from evalstore.compare.pairing import Pairing
from evalstore.interface.shared import RESAMPLES
from evalstore.metrics.names import parse
from evalstore.monitor.options import GateRules
from evalstore.monitor.regression import judge

# The metric, each class's share and its usual recall.
FIVE_CLASSES = ("macro_f1", [0.4, 0.27, 0.18, 0.12, 0.03], [0.9] * 5)
RARE_POSITIVE = ("f1", [0.96, 0.04], [0.995, 0.6])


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
            sliced.append(SliceCells(SlicePlace("slice", str(number), slices[number]), None, read(part, *pair)[0]))
        classes = [tuple(worlds.class_row(matrix, index) for matrix in matrices) for index in range(size)]
        values = tuple(value_of(name, matrix) for matrix in matrices)
        pairing = Pairing("none" if fresh else "full", (samples[0].datasets[0], samples[-1].datasets[-1]))
        contrast = Contrast(("baseline", "run"), pairing, values, values, [samples], classes, sliced)
        rules = judge(contrast, contrast.test(session, RESAMPLES, trial), spec, GateRules("baseline"))
        failed.append(not all(rule.passed for rule in rules))
    return {"failed": share(failed)}


def nightly_gate(session, scale):
    for fresh in (False, True):
        kind = "fresh examples" if fresh else "fixed test set"
        for what, recalls, slices, world, trials in (
            ("healthy", [0.9] * 5, [2000], FIVE_CLASSES, 1000),
            ("healthy, slices of 1,700, 250, 40 and 10", [0.9] * 5, [1700, 250, 40, 10], FIVE_CLASSES, 400),
            ("healthy, 4% positives in ten slices of 100", RARE_POSITIVE[2], [100] * 10, RARE_POSITIVE, 200),
            ("rare recall 0.9 to 0.45", [0.9] * 4 + [0.45], [2000], FIVE_CLASSES, 400),
        ):
            found = gate_failures(session, recalls, round(trials * scale), fresh=fresh, slices=slices, world=world)
            yield f"gate, {kind}, {what}", trials, found
