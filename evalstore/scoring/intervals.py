"""95% intervals for one run's metrics."""

import itertools
import math
from collections.abc import Mapping, Sequence

import numpy as np
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import double
from evalstore.estimates.summaries import unlabelled_in_words
from evalstore.metrics import names, queries
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import COUNTS, Summaries
from evalstore.metrics.registry import PER_CLASS, Kind, Metric, Terms
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import whole_of
from evalstore.scoring.results import Metrics
from evalstore.scoring.spreads import spreads_of
from evalstore.stats import evidence, inference
from evalstore.stats.audits import audit_of
from evalstore.stats.bootstrap import Spread, spread
from evalstore.stats.cells import Population, Sample, count_clusters
from evalstore.stats.estimates import draw_estimates
from evalstore.stats.inference import Interval
from evalstore.stats.replicates import FEWEST_RESAMPLES
from evalstore.stats.scorers import CountScorer, scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.text.notes import Note
from evalstore.text.wording import plural

# With fewer clusters than this, or an effective number under a third of it, intervals cover less than they say.
FEW_CLUSTERS = 30
# A slice takes this many resamples, which give a deviation to 3%.
FEW_RESAMPLES = 500


def cluster_notes(samples: Sequence[Sample]) -> list[Note]:
    """A warning where the examples come in too few clusters."""
    clustered = [sample for sample in samples if sample.clusters]
    few = [it for it in clustered if min(it.clusters or 0, 3 * it.effective_units) < FEW_CLUSTERS]
    if not few:
        return []
    sample = min(few, key=lambda it: it.effective_units)
    count = sample.clusters or 0
    text = f"The examples come in only {plural(count, 'cluster')}"
    if count >= FEW_CLUSTERS:
        text = f"The {count:,} clusters are so unequal that they count as about {sample.effective_units:.0f}"
    how = "no gap could be significant" if inference.is_too_few(count, 1) else "only a large gap can be significant"
    return [Note("few_clusters", f"{text}, so intervals are rough and {how}.")]


def from_spread(
    metric: Metric, value: float, mean: float, deviation: float, size: float, *, proportion: bool = False
) -> Interval | None:
    """From the bootstrap of `size` units."""
    if not math.isfinite(deviation):
        return None
    if proportion:
        # Wilson's, at the number of independent trials that would vary as much as these do.
        varies = deviation > 1e-12 and 0 < value < 1
        trials = value * (1 - value) / inference.widened(deviation, size) ** 2 if varies else size
        return inference.wilson(value, float(trials)) if trials else None
    if deviation < 1e-12:
        # Every replicate was alike, as when all is right. That is no certainty.
        width = inference.unseen(size) * metric.span
        return max(value - width, metric.low), min(value + width, metric.high)
    centre = inference.debiased(value, mean)
    low, high = inference.around(value, centre, inference.widened(deviation, size), metric.low, metric.high)
    return float(low), float(high)


def _of_spec(sample: Sample, drawn: Spread, number: int, value: float | None) -> Interval | None:
    spec = sample.scorer.specs[number]
    if value is None:
        return None
    size, proportion = evidence.size_of(sample, spec), sample.datasets[0].task.is_proportion(spec)
    if proportion and not sample.summed:
        return inference.wilson(value, size) if size else None
    mean = drawn.mean_around(value, number)
    return from_spread(spec.metric, value, mean, drawn.specs.deviation[number], size, proportion=proportion)


def of_sample(
    session: Session, sample: Sample, resamples: int, seed: int, *, of_future: bool = True
) -> tuple[float | None, Interval | None]:
    """The value and the interval of the scorer's first spec, on one run's cells. See `draw_estimates` for the rest."""
    if sample.origins is not None:
        found, metric = (
            draw_estimates(session, [sample], resamples, seed, of_future=of_future),
            sample.scorer.specs[0].metric,
        )
        (side,) = found.sides
        value = None if side.is_unknown(metric, 0) or math.isnan(side.point[0]) else float(side.point[0])
        return value, found.of_column(metric, 0, value)
    drawn = spread(session, sample, resamples, seed)
    value = None if math.isnan(drawn.observed[0]) else float(drawn.observed[0])
    usual, audit = _of_spec(sample, drawn, 0, value), audit_of(session, sample, resamples, seed)
    return value, audit.of_spec(0, value, usual) if audit and value is not None else usual


def _of_estimate(
    session: Session,
    sample: Sample,
    values: Mapping[str, float | None],
    classes: Sequence[Row],
    resamples: int,
    seed: int,
) -> dict[str, Interval | None]:
    """Of these very examples' values. Where a value is None, its bounds."""
    drawn, index = (
        draw_estimates(session, [sample], resamples, seed, of_future=False),
        {key: i for i, key in enumerate(sample.keys)},
    )
    found = {it.name: drawn.of_column(it.metric, n, values[it.name]) for n, it in enumerate(sample.scorer.specs)}
    for metric, row in itertools.product(sample.scorer.per_class, classes):
        column = drawn.replicates.column(metric.name, index[row.key])
        found[f"{metric.name}[{row.label}]"] = drawn.of_column(metric, column, getattr(row, metric.name))
    return found


def estimate_notes(dataset: RunDataset, run: StoredRun, result: Metrics) -> list[Note]:
    """Which examples to label, where some value is unknown that the run's own note doesn't already cover."""
    is_open = any(result.metrics[name] is None for name in result.headline) or any(
        row.support is None for row in result.classes
    )
    if run.run.needs_labels or not (is_open and dataset.estimate.design.strata.is_blind.any()):
        return []
    return [Note("needs_labels", f"Some values have only bounds. {unlabelled_in_words(dataset.estimate)}")]


def _resampled(
    session: Session,
    samples: Sequence[Sample],
    values: Mapping[str, float | None],
    classes: Sequence[Row],
    known: Mapping[str, Interval],
    resamples: int,
    seed: int,
) -> dict[str, Interval]:
    """The `known` intervals, and those of the samples' specs and of their per-class metrics in `classes`."""
    found: dict[str, Interval | None] = {}
    for sample in samples:
        if sample.origins is not None:
            found |= _of_estimate(session, sample, values, classes, resamples, seed)
            continue
        drawn, index = spread(session, sample, resamples, seed), {key: i for i, key in enumerate(sample.keys)}
        audit = audit_of(session, sample, resamples, seed)
        for number, spec in enumerate(sample.scorer.specs):
            usual = _of_spec(sample, drawn, number, value := values[spec.name])
            found[spec.name] = audit.of_spec(number, value, usual) if audit and value is not None else usual
        for number, metric in enumerate(sample.scorer.per_class):
            first = len(sample.scorer.specs) + number * len(index)
            moments, sizes = drawn.classes[metric.name], evidence.class_sizes(sample, 0, metric)
            is_plain = sample.datasets[0].task.is_proportion(names.of_class(metric.name, "", ""))
            for row in classes:
                if (value := getattr(row, metric.name)) is not None:
                    i, name = index[row.key], f"{metric.name}[{row.label}]"
                    mean = drawn.mean_around(value, first + i)
                    usual = known.get(name) or from_spread(
                        metric, value, mean, moments.deviation[i], float(sizes[i]), proportion=is_plain
                    )
                    found[name] = audit.of_class(metric, i, value, usual) if audit else usual
    return {name: interval for name, interval in {**known, **found}.items() if interval is not None}


def of_metrics(
    session: Session,
    dataset: RunDataset,
    source: Summaries,
    specs: Sequence[MetricSpec],
    values: Mapping[str, float | None],
    per_class: Sequence[str],
    averaging: Averaging,
    resamples: int,
    seed: int,
) -> tuple[dict[str, Interval], list[Sample]]:
    """By name, and the samples that they were drawn from."""
    task, known, resampled = dataset.task, {}, []
    independent = not dataset.estimate and count_clusters(session, dataset) is None
    for spec in specs:
        if (value := values[spec.name]) is None:
            resampled += [spec] if dataset.estimate else []
        elif dataset.schema.weighted or not (independent and task.is_proportion(spec)):
            resampled.append(spec)
        elif size := next(
            size for place, size in metric_values.trial_sizes(session, source, spec, averaging).items() if not place[1]
        ):
            known[spec.name] = inference.wilson(value, size)
    classes = [row for row in metric_values.class_rows(session, source, per_class, averaging, sizes=True) if row.picked]
    plain = [name for name in per_class if independent and task.counts_once and PER_CLASS[name].trials]
    for row in classes:
        for name in plain:
            if (value := getattr(row, name)) is not None:
                known[f"{name}[{row.label}]"] = inference.wilson(value, getattr(row, f"{name}_size"))
    others = [PER_CLASS[name] for name in per_class if name not in plain or dataset.schema.weighted]
    # An estimated run's measures are known for every example, so they are drawn apart.
    apart = [spec for spec in resampled if spec.measure and dataset.estimate]
    scorers = scorers_for([spec for spec in resampled if spec not in apart], dataset.capabilities, averaging, others)
    scorers += scorers_for(apart, dataset.capabilities, averaging)
    samples = [Population(session, scorer, [dataset]).sample() for scorer in scorers]
    return _resampled(session, samples, values, classes, known, resamples, seed), samples


def of_slices(
    session: Session,
    dataset: RunDataset,
    specs: Sequence[MetricSpec],
    values: Mapping[int, Mapping[str, float | None]],
    averaging: Averaging,
    resamples: int,
    seed: int,
) -> dict[int, dict[str, Interval]]:
    """For each slice id of `values`."""
    parts = []
    for scorer in scorers_for(specs, dataset.capabilities, averaging) if values else ():
        population = Population(session, scorer, [dataset], slices_from=[0])
        parts.append(population.slices(0, list(values)))
        population.close()
    draws = min(resamples, FEW_RESAMPLES), seed
    return {i: _resampled(session, [it[i] for it in parts if i in it], values[i], (), {}, *draws) for i in values}


def bands(
    session: Session,
    runs: Sequence[StoredRun],
    spec: MetricSpec,
    values: Mapping[int, float | None],
    *,
    of_future: bool = True,
) -> dict[int, Interval | None]:
    """An interval for each run from its counts or its kept spread. One that is weighted or estimated is drawn."""
    weighted = {
        run.id: of_run(session, run, spec, of_future=of_future)[1]
        for run in runs
        if (run.run.estimated and spec.applies(run.capabilities))
        or (run.schema.weighted and values[run.id] is not None and _is_of_counts(run, spec))
    }
    runs = [run for run in runs if run.id not in weighted]
    known = {run.id: value for run in runs if (value := values[run.id]) is not None}
    plain = {run.id for run in runs if TASKS[run.run.task].is_proportion(spec)}
    one_count = spec.of_one_class and spec.metric.kind is Kind.CLASS
    # Counts don't tell how much clusters vary.
    drawn = [run for run in runs if run.id in known and (run.schema.cluster or not (one_count or run.id in plain))]
    kept = spreads_of(session, drawn, spec, known) if drawn else {}
    spreads: _Spreads = {}
    for run_id, (mean, deviation, units) in kept.items():
        if mean is not None and deviation is not None:
            spreads[run_id] = (mean, deviation, units)
    counted = known.keys() - spreads.keys()
    sizes = metric_values.trial_sizes(session, Summaries(list(counted)), spec, ACROSS_RUNS) if counted & plain else {}
    if one_count and counted - plain:
        spreads |= _class_spreads(session, Summaries(list(counted - plain)), spec)

    found: dict[int, Interval | None] = dict.fromkeys(run.id for run in runs)
    for run in runs:
        if run.id in spreads:
            mean, deviation, units = spreads[run.id]
            size, is_plain = units or run.run.examples, run.id in plain
            found[run.id] = from_spread(spec.metric, known[run.id], mean, deviation, size, proportion=is_plain)
        elif run.id in plain and (trials := sizes.get((run.id, tables.WHOLE_RUN))):
            found[run.id] = inference.wilson(known[run.id], trials)
    return found | weighted


def _is_of_counts(run: StoredRun, spec: MetricSpec) -> bool:
    return isinstance(scorers_for([spec], run.capabilities, ACROSS_RUNS)[0], CountScorer)


def of_run(
    session: Session, run: StoredRun, spec: MetricSpec, *, of_future: bool = True
) -> tuple[float | None, Interval | None]:
    dataset = whole_of(session, run)
    population = Population(session, scorers_for([spec], dataset.capabilities, ACROSS_RUNS)[0], [dataset])
    sample = population.sample()
    population.close()
    return of_sample(session, sample, FEW_RESAMPLES, 0, of_future=of_future)


_Spreads = dict[int, tuple[float, float, float | None]]


def _class_spreads(session: Session, source: Summaries, spec: MetricSpec) -> _Spreads:
    """One class's four counts are themselves cells to draw from."""
    classes = queries.class_summary(source, ACROSS_RUNS, curves=False)
    chosen = classes.c.positive if spec.key is None else classes.c.key == spec.key
    rows = session.rows(sa.select(classes).where(chosen, classes.c.support + classes.c.fp > 0))
    if not rows:
        return {}
    draws, supports = [], {}
    for row in rows:
        weight, square = (np.array([getattr(row, name + power) or 0.0 for name in COUNTS]) for power in ("", "2"))
        examples = np.divide(weight**2, square, out=np.zeros(4), where=square > 0)
        counts = np.random.default_rng(0).multinomial(
            round(examples.sum()), examples / examples.sum(), FEWEST_RESAMPLES
        )
        draws.append(counts * np.divide(weight, examples, out=np.zeros(4), where=examples > 0))
        supports[row.run_id] = examples[:3].sum()
    columns = dict(zip(COUNTS, np.ascontiguousarray(np.concatenate(draws).T), strict=True))
    replicates = sa.table("replicates", *map(sa.column, ("run_id", *COUNTS)))
    value = double(spec.metric.expression(Terms.of(replicates)))
    query = sa.select(replicates.c.run_id, sa.func.avg(value), sa.func.stddev_samp(value)).group_by(replicates.c.run_id)
    with session.borrowing(columns | {"run_id": np.repeat(list(supports), FEWEST_RESAMPLES)}, replicates.name):
        return {row[0]: (row[1], row[2], supports[row[0]]) for row in session.rows(query) if row[2] is not None}
