"""A run's metric without its own labels, from those of the runs before it.

Examples with the same prediction and a like score are taken to be right as often as they were before, as in NannyML's
confidence-based performance estimation. That sees a change in the mix of examples, and none in what the labels mean.
"""

import math
import statistics
from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evalstore.db.catalog import Class, RunSchema, StoredRun
from evalstore.db.session import Session
from evalstore.estimates.arrays import Floats
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.results import PerformanceEstimate
from evalstore.scoring.profiles import MOST_CLASSES, NO_SCORE, Cell, Profile
from evalstore.stats.cells import Population
from evalstore.stats.inference import Z
from evalstore.stats.replicates import Replicates
from evalstore.stats.scorers import CountScorer, scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.text.spelling import sort_key

# An estimate rests on so many of the latest labelled runs.
_REFERENCE_RUNS = 14
# A stratum borrows so many labels from the others with its score, or its prediction.
_BORROWED = 10
# There is no estimate where this share of the examples has predictions that under so many labels speak for.
_MOST_BLIND, _FEWEST_LABELS = 0.05, 5
_DRAWS = 200
# Where a prediction is right more or less often than before by so many standard errors, its earlier labels are dropped.
_BREAK = 4


class _Labels(NamedTuple):
    """All and those that bore the prediction out, by prediction and bin. `mistakes` is by prediction and truth."""

    labels: Floats
    right: Floats
    mistakes: Floats


def _pooled(runs: Sequence[_Labels]) -> _Labels:
    return _Labels(*(np.sum(arrays, axis=0) for arrays in zip(*runs, strict=True)))


class _Grid:
    """Arrays over a series' predictions, score bins and truths.

    A pair is a prediction with a truth that it may have.
    """

    def __init__(self, profiles: Sequence[Profile], *, are_sets: bool) -> None:
        strata = [cell for profile in profiles for cell in profile.strata]
        outcomes = [cell for profile in profiles for cell in profile.outcomes]
        answers = {*(it.prediction for it in (*strata, *outcomes)), *(it.truth for it in outcomes)}
        self.answers = sorted(answers, key=lambda answer: (answer is None, answer))
        self.bins = sorted({cell.bin for cell in (*strata, *outcomes)})
        self._answer, self._bin = ({it: n for n, it in enumerate(items)} for items in (self.answers, self.bins))
        self.are_sets = are_sets
        means = {cell.bin: cell.score for cell in sorted(strata, key=lambda cell: cell.n)}
        self.scores = [means.get(place) for place in self.bins]

    def tally(self, cells: Sequence[Cell]) -> Floats:
        """Examples and weights, by prediction and bin."""
        found = np.zeros((2, len(self.answers), len(self.bins)))
        for cell in cells:
            found[:, self._answer[cell.prediction], self._bin[cell.bin]] += cell.n, cell.w
        return found

    def mistakes(self, cells: Sequence[Cell]) -> Floats:
        """Weights, by prediction and truth."""
        found = np.zeros((len(self.answers), len(self.answers)))
        for cell in cells:
            found[self._answer[cell.prediction], self._answer[cell.truth]] += cell.w * (cell.truth != cell.prediction)
        return found

    def other_truths(self, outcomes: Sequence[Cell]) -> Floats:
        """What each prediction's mistakes are taken to be, until one is seen: the opposite, or the largest class."""
        sizes = np.bincount([self._answer[it.truth] for it in outcomes], [it.w for it in outcomes], len(self.answers))
        if self.are_sets:
            labels = np.array([str(answer)[1:] for answer in self.answers])
            return np.asarray((labels[:, None] == labels) - np.eye(len(labels)))
        others = (1 - np.eye(len(sizes))) * (sizes + [answer is not None for answer in self.answers])
        return np.asarray(np.eye(len(sizes))[others.argmax(axis=1)] * others.any(axis=1, keepdims=True))


def _chances(labels: Floats, right: Floats, has_score: Floats) -> Floats:
    """Of being right, by prediction and bin. `right` counts the labels that were."""
    seen = (labels.sum(axis=0) > 0) & (has_score > 0)
    prior = ((right.sum(axis=1) + 0.25) / (labels.sum(axis=1) + 0.5))[:, None] + 0 * labels
    if seen.any():
        places = np.arange(len(seen))
        by_bin = np.interp(places, places[seen], right.sum(axis=0)[seen] / labels.sum(axis=0)[seen])
        offset = (right - labels * by_bin).sum(axis=1) / (labels.sum(axis=1) + _BORROWED)
        prior = np.where(has_score, np.clip(by_bin + offset[:, None], 1e-4, 1 - 1e-4), prior)
    return np.asarray((right + _BORROWED * prior) / (labels + _BORROWED))


def _replicates(
    session: Session, run: StoredRun, spec: MetricSpec, profiles: Sequence[Profile], cells: Sequence[Cell]
) -> Replicates | None:
    """Scores any weights of these cells. None for a metric that they can't give."""
    task, scored = TASKS[run.run.task], profiles[-1].scored
    (scorer,) = scorers_for([spec], run.capabilities, ACROSS_RUNS)
    if spec.measure or not (
        isinstance(scorer, CountScorer) or (task.has_confusion and (scored or not scorer.reads_rows))
    ):
        return None
    labels = {key: label for profile in profiles for key, label in profile.labels.items()}
    keys = sorted(labels, key=sort_key)
    classes = [
        Class(code, labels[key], key, False, labels[key] == run.run.positive, key in run.schema.background)
        for code, key in enumerate(keys)
    ]
    code_of: dict[str | None, int] = {found.key: found.code for found in classes}

    def outcome(cell: Cell) -> Sequence[object]:
        if task.has_confusion:
            return code_of[cell.truth], code_of.get(cell.prediction)
        signs, code = f"{cell.prediction} "[0] + f"{cell.truth} "[0], code_of[str(cell.truth)[1:]]
        return [[code] * (signs == wanted) for wanted in ("++", "+-", "-+")]

    # Each cell is a cluster of its own, which keeps the cells apart and in their order.
    types = dict.fromkeys(task.outcome_columns, "INTEGER" if task.has_confusion else "INTEGER[]")
    types |= {"scores": "DOUBLE[]", "cluster": "INTEGER", "n": "BIGINT", "w": "DOUBLE", "w2": "DOUBLE"}
    rows = session.upload(((*outcome(it), [it.score], n, 2, 1, 1) for n, it in enumerate(cells)), **types)
    schema = RunSchema(score_codes=[code_of[scored]] if scored and scorer.reads_rows else (), cluster="cell")
    dataset = RunDataset(task, run.capabilities, schema, classes, rows, rows)
    return Replicates(session, [Population(session, scorer, [dataset], blocks=len(cells)).sample()])


class _Estimator:
    def __init__(self, profiles: Sequence[Profile], *, are_sets: bool, by_score: bool) -> None:
        self.grid = grid = _Grid(profiles, are_sets=are_sets)
        outcomes = [cell for profile in profiles for cell in profile.outcomes]
        self.by_score, self.fallback = by_score, grid.other_truths(outcomes)
        is_class = np.array([answer is not None for answer in grid.answers])
        self.pairs = np.nonzero(grid.mistakes(outcomes) + self.fallback + np.diag(is_class))
        self.is_class = is_class[:, None]

    @property
    def cells(self) -> list[Cell]:
        answers, scores = self.grid.answers, self.grid.scores if self.by_score else [None]
        return [
            Cell(answers[p], 0, answers[t], 1, 1, score) for p, t in zip(*self.pairs, strict=True) for score in scores
        ]

    def known(self, profile: Profile) -> _Labels:
        (labels, weight), grid = self.grid.tally(profile.outcomes), self.grid
        right = grid.tally([cell for cell in profile.outcomes if cell.truth == cell.prediction])[1]
        per_label = labels.sum(axis=1) / np.maximum(weight.sum(axis=1), 1e-300)
        mistakes = grid.mistakes(profile.outcomes) * per_label[:, None]
        return _Labels(labels, labels * right / np.maximum(weight, 1e-300), mistakes)

    def add(self, known: Sequence[_Labels], new: _Labels) -> list[_Labels]:
        """The labels that the next run's estimate rests on."""
        if known:
            before, seen = _pooled(known), new.labels.sum(axis=1)
            chance = _chances(before.labels, before.right, np.array(self.grid.bins) != NO_SCORE)
            variance = (new.labels * chance * (1 - chance)).sum(axis=1) * (1 + seen / (before.labels.sum(axis=1) + 1))
            holds = (new.right - new.labels * chance).sum(axis=1) ** 2 <= _BREAK**2 * (variance + 1)
            known = [_Labels(*(counts * holds[:, None] for counts in it)) for it in known]
        return [*known, new][-_REFERENCE_RUNS:]

    def masses(self, profile: Profile, labels: Floats, right: Floats, mistakes: Floats) -> Floats | None:
        """The cells' expected weights, and then draws of those that the run's own labels might give."""
        (sizes, weight), (answer, truth) = self.grid.tally(profile.strata), self.pairs
        is_blind = (labels.sum(axis=1) < _FEWEST_LABELS)[:, None] & self.is_class
        if (sizes * is_blind).sum() > _MOST_BLIND * profile.size:
            return None
        chance = _chances(labels, right, np.array(self.grid.bins) != NO_SCORE) * self.is_class
        mistakes = mistakes + 0.01 * self.fallback
        mistakes /= np.maximum(mistakes.sum(axis=1, keepdims=True), 1e-300)
        expected = weight[answer] * np.where(
            (answer == truth)[:, None], chance[answer], (1 - chance[answer]) * mistakes[answer, truth][:, None]
        )
        if not self.by_score:
            expected, sizes, weight, labels = (
                it.sum(axis=1, keepdims=True) for it in (expected, sizes, weight, labels)
            )
        # One Dirichlet has the variance of both the earlier labels' luck and this run's.
        concentration = np.maximum(1 / (1 / (labels + 1) + 1 / np.maximum(sizes, 1)) - 1, 0.05)
        shapes = expected * (concentration / np.maximum(weight, 1e-300))[answer]
        drawn = np.random.default_rng(0).gamma(shapes, size=(_DRAWS, *shapes.shape)) + 1e-12 * shapes
        totals = np.zeros((len(weight), _DRAWS, weight.shape[1]))
        np.add.at(totals, answer, drawn.swapaxes(0, 1))
        drawn *= weight[answer] / np.maximum(totals[answer].swapaxes(0, 1), 1e-300)
        return np.vstack([expected.ravel(), drawn.reshape(_DRAWS, -1)])


def estimates_of(
    session: Session,
    series: Sequence[StoredRun],
    profiles: Mapping[int, Profile],
    spec: MetricSpec,
    values: Mapping[int, float | None],
) -> dict[int, PerformanceEstimate]:
    """By run id.

    A band is widened by as much as earlier estimates were off from the measured `values` beyond theirs.
    """
    runs = [run for run in series if run.id in profiles and profiles[run.id].strata]
    by_people = any(run.run.examples and not run.run.judge for run in runs)
    labelled = [run for run in runs if profiles[run.id].outcomes and not (by_people and run.run.judge)]
    own = [profiles[run.id] for run in runs]
    if not (labelled and spec.applies(labelled[-1].capabilities)) or max(len(it.labels) for it in own) > MOST_CLASSES:
        return {}
    are_sets = not TASKS[labelled[-1].run.task].has_confusion
    by_score = scorers_for([spec], labelled[-1].capabilities, ACROSS_RUNS)[0].reads_rows
    estimator = _Estimator(own, are_sets=are_sets, by_score=by_score)
    if (replicates := _replicates(session, labelled[-1], spec, own, estimator.cells)) is None:
        return {}
    known, sums = list[_Labels](), {}
    for run, profile in zip(runs, own, strict=True):
        if known and (masses := estimator.masses(profile, *_pooled(known))) is not None:
            summed = replicates.summarise(0, masses)
            # A multi-label run's cells hold each example once for each label.
            sums[run.id] = summed._replace(totals=summed.totals / (len(profile.labels) if are_sets else 1))
        if run in labelled:
            known = estimator.add(known, estimator.known(profile))
    found, surprises = {}, list[float]()
    measured = {run.id: values.get(run.id) for run in labelled if not run.run.pending}
    for run_id, scores in zip(sums, replicates.score(list(sums.values())) if sums else (), strict=True):
        value, draws = float(scores[0, 0]), scores[1:, 0][~np.isnan(scores[1:, 0])]
        if math.isnan(value) or len(draws) < 2:
            continue
        variance, metric = float(np.mean((draws - value) ** 2)), spec.metric
        reach = Z * math.sqrt(variance + max(statistics.fmean(surprises[-2 * _REFERENCE_RUNS :] or [0]), 0))
        found[run_id] = PerformanceEstimate(value, max(value - reach, metric.low), min(value + reach, metric.high))
        if (actual := measured.get(run_id)) is not None:
            surprises.append((actual - value) ** 2 - variance)
    return found
