"""95% intervals for one run's metrics."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import numpy as np
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import double
from evalstore.metrics import queries
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import COUNTS, Summaries
from evalstore.metrics.registry import PER_CLASS, Kind, Metric, Summary
from evalstore.sampling.bootstrap import FEWEST_RESAMPLES, spread
from evalstore.sampling.cells import Population, Sample
from evalstore.sampling.scorers import scorers_for
from evalstore.scoring import values as metric_values
from evalstore.scoring.spreads import spreads_of
from evalstore.stats import inference
from evalstore.stats.inference import Interval
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.text.notes import Note
from evalstore.text.wording import plural

# With fewer clusters than this, or an effective number under a third of it, intervals cover less than they say.
FEW_CLUSTERS = 30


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


def from_spread(metric: Metric, value: float, mean: float, deviation: float, size: float) -> Interval | None:
    if not math.isfinite(deviation):
        return None
    if deviation < 1e-12:
        # Every replicate was alike, as when all is right. That is no certainty.
        width = inference.unseen(size) * (min(metric.high, 1) - metric.low)
        return max(value - width, metric.low), min(value + width, metric.high)
    centre = inference.debiased(value, mean)
    low, high = inference.around(value, centre, inference.widened(deviation, size), metric.low, metric.high)
    return float(low), float(high)


@dataclass(frozen=True)
class PreparedIntervals:
    """Intervals whose cells have been read, and that need the store no longer."""

    known: dict[str, Interval]
    samples: Sequence[Sample]
    values: Mapping[str, float | None]
    classes: Sequence[Row]

    def finish(self, session: Session, resamples: int, seed: int) -> dict[str, Interval]:
        found: dict[str, Interval | None] = {}
        for sample in self.samples:
            drawn, index = spread(session, sample, resamples, seed), {key: i for i, key in enumerate(sample.keys)}
            positive = next((row.size for row in self.classes if row.positive), sample.effective_size)
            for i, spec in enumerate(sample.scorer.specs):
                value, size = self.values[spec.name], positive if spec.of_one_class else sample.effective_size
                assert value is not None
                found[spec.name] = from_spread(spec.metric, value, drawn.specs.mean[i], drawn.specs.deviation[i], size)
            for name, moments in drawn.classes.items():
                for row in self.classes:
                    if (value := getattr(row, name)) is not None:
                        i = index[row.key]
                        found[f"{name}[{row.label}]"] = from_spread(
                            PER_CLASS[name], value, moments.mean[i], moments.deviation[i], row.size
                        )
        return {name: interval for name, interval in (found | self.known).items() if interval is not None}


def gather(
    session: Session,
    dataset: RunDataset,
    source: Summaries,
    specs: Sequence[MetricSpec],
    values: Mapping[str, float | None],
    per_class: Sequence[str],
    averaging: Averaging,
) -> PreparedIntervals:
    task, known, resampled = dataset.task, {}, []
    for spec in specs:
        if (value := values[spec.name]) is None:
            continue
        if not metric_values.is_proportion(spec, task):
            resampled.append(spec)
        elif size := next(
            size for place, size in metric_values.trial_sizes(session, source, spec, averaging).items() if not place[1]
        ):
            known[spec.name] = inference.wilson(value, size)
    classes = [row for row in metric_values.class_rows(session, source, per_class, averaging, sizes=True) if row.picked]
    plain = [name for name in per_class if task.counts_once and PER_CLASS[name].trials]
    for row in classes:
        for name in plain:
            if (value := getattr(row, name)) is not None:
                known[f"{name}[{row.label}]"] = inference.wilson(value, getattr(row, f"{name}_size"))
    others = [PER_CLASS[name] for name in per_class if name not in plain]
    scorers = scorers_for(resampled, dataset.capabilities, averaging, others)
    return PreparedIntervals(
        known, [Population(session, scorer, [dataset]).sample() for scorer in scorers], values, classes
    )


def bands(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, values: Mapping[int, float | None]
) -> dict[int, Interval | None]:
    """An interval for each run from its counts or its kept spread."""
    source = Summaries([run.id for run in runs])
    plain = {run.id for run in runs if metric_values.is_proportion(spec, TASKS[run.run.task])}
    sizes = metric_values.trial_sizes(session, source, spec, ACROSS_RUNS) if plain else {}
    one_count = spec.of_one_class and spec.metric.kind is Kind.CLASS
    resampled = [run for run in runs if run.id not in plain and values[run.id] is not None]
    spreads: _Spreads = {}
    if resampled:
        spreads = _class_spreads(session, source, spec) if one_count else _kept_spreads(session, resampled, spec)
    found: dict[int, Interval | None] = {}
    for run in runs:
        value, size = values[run.id], sizes.get((run.id, tables.WHOLE_RUN))
        if value is not None and run.id in plain and size:
            found[run.id] = inference.wilson(value, size)
        elif value is not None and run.id in spreads:
            mean, deviation, support = spreads[run.id]
            found[run.id] = from_spread(spec.metric, value, mean, deviation, support or run.run.examples)
        else:
            found[run.id] = None
    return found


_Spreads = dict[int, tuple[float, float, float | None]]


def _kept_spreads(session: Session, runs: Sequence[StoredRun], spec: MetricSpec) -> _Spreads:
    return {
        run_id: (mean, deviation, None)
        for run_id, (mean, deviation) in spreads_of(session, runs, spec).items()
        if mean is not None and deviation is not None
    }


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
    value = double(spec.metric.expression(Summary.of(replicates)))
    query = sa.select(replicates.c.run_id, sa.func.avg(value), sa.func.stddev_samp(value)).group_by(replicates.c.run_id)
    with session.borrowing(columns | {"run_id": np.repeat(list(supports), FEWEST_RESAMPLES)}, replicates.name):
        return {row[0]: (row[1], row[2], supports[row[0]]) for row in session.rows(query) if row[2] is not None}
