"""One run's metrics, classes, confusions and slices."""

import functools
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Row, Session
from evalstore.db.sql import constant, f
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import SMALL_SLICE, THIN, Averaging
from evalstore.metrics.names import STORED_KS, Costs, MetricSpec, all_specs, of_measure
from evalstore.metrics.queries import COUNTS, Summaries
from evalstore.metrics.registry import CURVES, HAS_COUNTS, OF_MEASURE, PER_CLASS, Capability, Kind
from evalstore.scoring import caveats, chosen, parts
from evalstore.scoring import values as metric_values
from evalstore.scoring.chosen import ChosenClasses
from evalstore.scoring.costs import cost_notes, read_costs
from evalstore.scoring.datasets import dataset_of, reading_runs, slice_names, whole, whole_of
from evalstore.scoring.options import MetricsOptions
from evalstore.scoring.parts import at_threshold
from evalstore.scoring.results import Confusion, Metrics, Slice
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.tasks.headline import headline
from evalstore.tasks.summaries import with_caveats
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import amount, listing, plural, quoted, quoted_listing


def _is_listed(spec: MetricSpec, run: StoredRun) -> bool:
    """Whether a run's metrics name this one. Those that it lacks only negatives or probabilities for are null."""
    if spec.scope == "positive" and run.run.positive is None:
        return False
    if spec.metric.on_request or (spec.metric.kind is Kind.CLASS and run.capabilities.isdisjoint(HAS_COUNTS)):
        return spec.applies(run.capabilities)
    excused = {Capability.NEGATIVES}
    if Capability.NEGATIVES not in run.capabilities:
        excused |= {Capability.ONE_LABEL, Capability.CLASSES} if spec.scope == "run" else {Capability.ONE_LABEL}
    if Capability.SCORES in run.capabilities:
        excused |= {Capability.PROBABILITIES, Capability.CONFIDENCE}
    return spec.needs <= run.capabilities | excused


def _count(value: float | None, run: StoredRun) -> float | None:
    return value if value is None or run.schema.weighted else round(value)


def confusions(session: Session, run: StoredRun, source: Summaries, labels: Mapping[int, str]) -> list[Confusion]:
    cells = source.confusion
    query = sa.select(cells.c.truth, cells.c.prediction, cells.c.w)
    query = query.where(
        cells.c.w >= constant(0.5 if run.run.estimated and not run.schema.weighted else 0.0),
        cells.c.run_id == constant(run.id),
        cells.c.slice_id == constant(tables.WHOLE_RUN),
    )
    return [
        Confusion(labels[truth], labels.get(predicted), _count(weight, run) or 0)
        for truth, predicted, weight in session.rows(query.order_by(cells.c.truth, cells.c.prediction))
    ]


def _class_notes(
    classes: Sequence[Row], options: MetricsOptions, capabilities: frozenset[str], truth_only: bool
) -> list[Note]:
    notes = []
    treated = "leave it out" if options.zero_division is None else f"count it as {options.zero_division:g}"
    for name, metric in PER_CLASS.items():
        if (cause := metric.undefined_when) is None:
            continue
        known = (row for row in classes if None not in (getattr(row, f"known_{it}", 0) for it in COUNTS))
        undefined = [row.label for row in known if row.listed and getattr(row, name, 0) is None]
        if undefined and (metric.kind is not Kind.CURVE or Capability.CLASS_SCORES in capabilities):
            notes.append(
                Note(
                    "undefined_classes",
                    f"{name} is undefined for {quoted_listing(undefined)} ({cause}); averages {treated}.",
                )
            )
    if not (truth_only or options.label) and (strays := [r.label for r in classes if r.listed and not r.support]):
        notes.append(
            Note(
                "stray_labels",
                f"Averages here cover {quoted_listing(strays)}, which the truth lacks. compare, check, history and "
                "report average over the truth's classes only, so their values differ.",
            )
        )
    return notes


def _example_notes(session: Session, run: StoredRun, source: Summaries, options: MetricsOptions) -> list[Note]:
    counts = source.example_counts
    is_empty = counts.c.tp + counts.c.fp + counts.c.fn == constant(0)
    own = replace(source, run_ids=[run.id], sliced=False).covers(counts)
    empty = session.one(sa.select(f.sum(counts.c.n)).where(own, is_empty))[0]
    treated = (
        "leave them out"
        if options.zero_division is None
        else f"count them as {options.zero_division:g} (see {flag('--zero-division')})"
    )
    what = f"{amount(empty or 0)} of {plural(run.run.examples, 'example')} rightly have no label"
    return (
        [
            Note(
                "empty_label_sets",
                f"{what}. Their precision, recall and F are undefined, and the samples averages {treated}.",
            )
        ]
        if empty
        else []
    )


def _listed(run: StoredRun, options: MetricsOptions, costs: Costs | None) -> list[MetricSpec]:
    specs = all_specs(STORED_KS, run.schema.measures, options.k, costs)
    if options.k and not any(spec.k and spec.applies(run.capabilities) for spec in specs):
        raise EvalstoreError(
            f"{flag('--k')} is for ranking runs, and for single-label runs with a score for every class. {run} is "
            "neither."
        )
    for spec in specs:
        if spec.costs is not None:
            spec.require(run.capabilities, run)
    return [spec for spec in specs if _is_listed(spec, run)]


def _summaries(
    session: Session, run: StoredRun, options: MetricsOptions, specs: Sequence[MetricSpec], picked: ChosenClasses | None
) -> tuple[Summaries, Callable[[], RunDataset]]:
    """What the values are read from, and the rows behind that for intervals."""

    @functools.cache
    def dataset() -> RunDataset:

        if not picked:
            return at_threshold(whole_of(session, run), run, options.threshold)
        (found,) = whole(session, replace(dataset_of(session, run), classes=picked.classes))
        return at_threshold(found, run, options.threshold)

    sliced = bool(options.by)
    if options.threshold is not None or (picked and (Capability.LABEL_SETS in run.capabilities or run.run.estimated)):
        slices = tables.rows_of(tables.slices, run.id) if sliced else None
        source = parts.summaries_of(
            session, dataset(), run, specs, slices, Averaging(keys=picked.keys if picked else None)
        )
    else:
        source = metric_values.source_for(session, [run], specs, sliced=sliced)
    return chosen.declaring(session, source, run, picked) if picked else source, dataset


def _run_notes(run: StoredRun, slices: Sequence[Slice]) -> list[Note]:
    notes = []
    if reason := run.schema.not_probabilities:
        notes.append(Note("not_probabilities", f"log_loss, brier and ece are undefined, because {reason}."))
    if small := [f"{part.by} = {quoted(part.value)}" for part in slices if part.small]:
        notes.append(Note("small_slices", f"Small slices, with under {SMALL_SLICE} examples: {listing(small)}."))
    return notes


def _class_metrics(run: StoredRun) -> list[str]:
    return [name for name in PER_CLASS if name not in CURVES or Capability.SCORES in run.capabilities]


class _Values:
    """The values and classes of runs that have the same capabilities, and so the same metrics."""

    def __init__(
        self,
        session: Session,
        source: Summaries,
        runs: Sequence[StoredRun],
        specs: Sequence[MetricSpec],
        averaging: Averaging,
    ) -> None:
        self.source, self.specs, self.averaging = source, specs, averaging
        self.values = metric_values.values(session, source, with_caveats(specs), averaging, runs)
        has_classes = Capability.CLASSES in runs[0].capabilities
        self.classes = (
            metric_values.class_rows(session, source, _class_metrics(runs[0]), averaging) if has_classes else []
        )


def _metrics(
    session: Session,
    run: StoredRun,
    options: MetricsOptions,
    listed: Sequence[MetricSpec],
    read: _Values,
    picked: ChosenClasses | None = None,
    costs: Costs | None = None,
) -> Metrics:
    capabilities, task, by = run.capabilities, TASKS[run.run.task], slice_names(run, options.by)
    source, specs, truth_only = read.source, read.specs, read.averaging.truth_only

    def record(numbers: Mapping[str, float | None]) -> Record:
        return Record((spec.name, numbers.get(spec.name)) for spec in listed)

    whole = read.values[run.id, tables.WHOLE_RUN][1]
    values = record(whole)
    measures = Record(
        (measure, Record((name, values[of_measure(name, measure).name]) for name in OF_MEASURE))
        for measure in run.schema.measures
    )
    slices = [
        Slice(row.name, row.value, row.n, row.n < SMALL_SLICE, record(numbers))
        for row, numbers in read.values.values()
        if row.run_id == run.id and row.name in by
    ]
    slices.sort(key=lambda part: (by.index(part.by), not part.value, sort_key(part.value)))

    names, rows = _class_metrics(run), [row for row in read.classes if row.run_id == run.id]
    shown = [row for row in rows if row.picked and (row.listed or row.fp)]
    classes = [
        Record(
            {"label": row.label}
            | {name: _count(getattr(row, f"known_{name}", getattr(row, name)), run) for name in ("support", *COUNTS)}
            | {name: getattr(row, name) for name in (*names, "thin")}
        )
        for row in shown
    ]
    labels = {row.code: row.label for row in rows}
    cells = (
        confusions(session, run, source, labels)
        if task.has_confusion and rows and not (run.run.estimated and run.run.needs_labels)
        else []
    )

    notes = [*(picked.notes if picked else ()), *_class_notes(shown, options, capabilities, truth_only)]
    if Capability.LABEL_SETS in capabilities:
        notes += _example_notes(session, run, source, options)
    notes += [*caveats.of_run(run, specs, whole), *(cost_notes(session, [run], costs) if costs else ())]
    notes += _run_notes(run, slices)
    first = [*(spec.name for spec in specs if spec.costs), *headline(run, options.beta, options.k)]
    return Metrics(
        run.run,
        values,
        Rows(classes),
        Rows(cells),
        Rows(slices),
        Record(),
        tuple(notes),
        tuple(first),
        measures,
        estimated=run.run.estimated,
    )


def across_runs(
    session: Session, runs: Sequence[StoredRun], beta: float | None = None, extra: Sequence[MetricSpec] = ()
) -> dict[int, Metrics]:
    """Each run's metrics and `extra` on the truth's classes, with all its slices. Alike runs share their queries."""
    kinds: dict[object, list[StoredRun]] = {}
    for run in runs:
        kinds.setdefault((run.capabilities, run.run.positive is None), []).append(run)
    found = {}
    for alike in kinds.values():
        listed = list({spec.name: spec for spec in (*_listed(alike[0], MetricsOptions(), None), *extra)}.values())
        specs = [spec for spec in listed if spec.applies(alike[0].capabilities)]
        source = metric_values.source_for(session, alike, with_caveats(specs), sliced=True)
        read = _Values(session, source, alike, specs, Averaging(beta or 1.0, truth_only=True))
        for run in alike:
            found[run.id] = _metrics(session, run, MetricsOptions(beta=beta, by=tuple(run.schema.slices)), listed, read)
    return found


def metrics(database: Database, name: RunRef, options: MetricsOptions) -> Metrics:
    small = not options.intervals and not options.truth_flags
    with (
        database.session(small=small) as session,
        reading_runs(database, [name], options.experiment, options, session),
    ):
        run = catalog.find_run(session, name, options.experiment)
        if small:
            session.expect_bytes(8 * run.run.examples * (2 + len(run.schema.score_codes)))
        return metrics_of(session, run, options)


def _of_labelled(
    session: Session,
    run: StoredRun,
    options: MetricsOptions,
    listed: Sequence[MetricSpec],
    averaging: Averaging,
    picked: ChosenClasses | None,
) -> Record:
    """The plain values of an estimated run's labelled examples."""
    dataset, specs = (
        replace(dataset_of(session, run), pending=None),
        [it for it in listed if it.applies(run.capabilities)],
    )
    dataset = at_threshold(replace(dataset, classes=picked.classes) if picked else dataset, run, options.threshold)
    source = parts.summaries_of(session, dataset, run, specs, None, averaging)
    source = chosen.declaring(session, source, run, picked) if picked else source
    numbers = metric_values.values(session, source, specs, averaging, [run])[run.id, tables.WHOLE_RUN][1]
    return Record((spec.name, numbers.get(spec.name)) for spec in listed)


def metrics_of(session: Session, run: StoredRun, options: MetricsOptions) -> Metrics:
    capabilities, task = run.capabilities, TASKS[run.run.task]
    picked = chosen.choose(session, run, options.label) if options.label else None
    averaging = Averaging(options.beta or 1.0, options.zero_division, picked.keys if picked else None)
    costs = read_costs(session, options.costs)
    listed = _listed(run, options, costs)
    specs = [spec for spec in listed if spec.applies(capabilities)]
    source, dataset = _summaries(session, run, options, with_caveats(specs), picked)
    read = _Values(session, source, [run], specs, averaging)
    result = _metrics(session, run, options, listed, read, picked, costs)
    result = replace(
        result,
        labelled_metrics=_of_labelled(session, run, options, listed, averaging, picked)
        if run.run.estimated
        else result.metrics,
    )
    if not ((options.intervals or run.run.estimated) and run.run.examples):
        return result

    from evalstore.scoring import intervals  # NumPy is slow to import, and plain metrics don't need it.

    names, rows, found, by = _class_metrics(run), read.classes, read.values, slice_names(run, options.by)
    values, first, notes = result.metrics, result.headline, [*result.notes]
    usual = [name for name, metric in PER_CLASS.items() if metric.usual or (metric.takes_beta and options.beta)]
    wanted = [
        spec
        for spec in specs
        if spec.name in first or spec.scope in ("run", "positive") or spec.metric.name in usual
        if options.beta or not spec.metric.takes_beta
        if spec.metric.kind is not Kind.MOMENTS or values[spec.name] is not None
    ]
    per_class = [
        name
        for name in names
        if name in usual or PER_CLASS[name].kind is Kind.CURVE or (PER_CLASS[name].trials and task.counts_once)
    ]
    draws = options.resamples, options.seed
    bounds, samples = intervals.of_metrics(
        session, dataset(), source, wanted, values, per_class if rows else [], averaging, *draws
    )
    if run.run.estimated:
        notes += intervals.estimate_notes(dataset(), run, result)
    elif thin := [row.label for row in result.classes if row.thin]:
        notes.append(
            Note(
                "thin_classes",
                f"Thin classes, with under {THIN} hits or misses: {quoted_listing(thin)}. "
                "Intervals of F-scores and averages that include them may be too narrow.",
            )
        )
    notes += [*intervals.cluster_notes(samples), *caveats.thin_tails(run.run.examples, wanted)]
    places = {(row.name, row.value): row.slice_id for row, _ in found.values() if row.name in by}
    numbers = {slice_id: found[run.id, slice_id][1] for slice_id in places.values()}
    leading = [spec for spec in specs if spec.name in first]
    of_slices = intervals.of_slices(session, dataset(), leading, numbers, averaging, *draws)

    def with_intervals(part: Slice) -> Slice:
        own = of_slices[places[part.by, part.value]]
        return replace(part, intervals=Record((name, own[name]) for name in first if name in own))

    return replace(
        result,
        intervals=Record(bounds),
        slices=Rows(map(with_intervals, result.slices)),
        clusters=samples[0].clusters if samples else None,
        notes=tuple(notes),
    )
