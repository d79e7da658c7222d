"""One run's metrics, classes, confusions and slices."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.analysis import reading
from evalstore.analysis.subjects import find_class, subject_of
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Row, Session
from evalstore.db.sql import constant, f
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import STORED_KS, Measure, all_measures
from evalstore.metrics.queries import COUNTS, CURVES, Source
from evalstore.metrics.registry import PER_CLASS, Feature, Kind
from evalstore.results import Confusion, Metrics, Slice
from evalstore.spelling import sort_key
from evalstore.tabular import Record
from evalstore.tasks import TASKS
from evalstore.wording import amount, listing, nearest, plural, quoted, quoted_listing

RESAMPLES = 2000


@dataclass(frozen=True)
class Request:
    beta: float | None = None
    fill: float | None = 0.0
    labels: Sequence[str] = ()
    by: Sequence[str] = ()
    ks: Sequence[int] = ()
    threshold: float | None = None
    intervals: bool = False
    resamples: int = RESAMPLES
    seed: int = 0
    truth_only: bool = False


def headline(run: StoredRun, beta: float | None = None, ks: Sequence[int] = ()) -> list[str]:
    """The few numbers that people want first, the default metric leading."""
    task, features = TASKS[run.run.task], run.features
    names = list(task.headline)
    if run.run.positive is not None:
        names = [
            "f1",
            "precision",
            "recall",
            *(name for name in names if name not in ("macro_precision", "macro_recall")),
        ]
    if beta is not None:
        names.insert(1, names[0].replace("f1", "fbeta") if "f1" in names[0] else "macro_fbeta")
    if ks:
        names = [name for name in names if "_at_" not in name]
        names += [f"{name}_at_{k}" for k in ks for name in ("ndcg", "precision", "recall", "f1")]
    scope = "" if run.run.positive is not None else "macro_"
    names += [f"{scope}roc_auc", f"{scope}average_precision", "log_loss", "ece"]
    known = {measure.name: measure for measure in all_measures([*STORED_KS, *ks])}
    return [name for name in dict.fromkeys(names) if known[name].applies(features)]


def _is_listed(measure: Measure, run: StoredRun) -> bool:
    """Whether a run's metrics name this one. Those that it lacks only negatives or probabilities for are null."""
    if measure.scope == "positive" and run.run.positive is None:
        return False
    excused = {Feature.NEGATIVES} | (set() if Feature.NEGATIVES in run.features else {Feature.ONE_LABEL})
    if Feature.SCORES in run.features:
        excused |= {Feature.PROBABILITIES, Feature.CONFIDENCE}
    return measure.needs <= run.features | excused


def _slice_names(run: StoredRun, wanted: Sequence[str]) -> list[str]:
    known = {name.casefold().strip(): name for name in run.layout.slices}
    for name in wanted:
        if name.casefold().strip() not in known:
            has = f" Its slices are {quoted_listing(known.values())}." if known else ""
            raise EvalstoreError(
                f"{run} has no slice {quoted(name)}.{nearest(name, known.values()) or has} "
                "A column becomes a slice when the run is ingested with --slice."
            )
    return list(dict.fromkeys(known[name.casefold().strip()] for name in wanted))


def _count(value: float | None, run: StoredRun) -> float | None:
    return value if value is None or run.layout.weighted else round(value)


def confusions(session: Session, run: StoredRun, source: Source, labels: Mapping[int, str]) -> list[Confusion]:
    cells = source.confusion
    query = sa.select(cells.c.truth, cells.c.prediction, cells.c.w)
    query = query.where(cells.c.run_id == constant(run.id), cells.c.slice_id == constant(tables.WHOLE_RUN))
    return [
        Confusion(labels[truth], labels.get(predicted), _count(weight, run) or 0)
        for truth, predicted, weight in session.rows(query.order_by(cells.c.truth, cells.c.prediction))
    ]


def _class_notes(classes: Sequence[Row], request: Request, features: frozenset[str]) -> list[str]:
    notes = []
    treated = "leave it out" if request.fill is None else f"count it as {request.fill:g}"
    causes = {
        "precision": "never predicted",
        "recall": "not in the truth",
        "roc_auc": "with no positive or no negative",
    }
    for name, cause in causes.items():
        undefined = [row.label for row in classes if row.listed and getattr(row, name, 0) is None]
        if undefined and (name != "roc_auc" or Feature.CLASS_SCORES in features):
            notes.append(f"{name} is undefined for {quoted_listing(undefined)} ({cause}); averages {treated}.")
    if not (request.truth_only or request.labels) and (
        strays := [r.label for r in classes if r.listed and not r.support]
    ):
        notes.append(
            f"Averages here cover {quoted_listing(strays)}, which the truth lacks. compare, check, history and report "
            "average over the truth's classes only, so their values differ."
        )
    return notes


def _example_notes(session: Session, run: StoredRun, source: Source, request: Request) -> list[str]:
    counts = source.example_counts
    is_empty = counts.c.tp + counts.c.fp + counts.c.fn == constant(0)
    empty = session.one(sa.select(f.sum(counts.c.n)).where(replace(source, sliced=False).covers(counts), is_empty))[0]
    treated = "leave them out" if request.fill is None else f"count them as {request.fill:g} (see --zero-division)"
    what = f"{amount(empty or 0)} of {plural(run.run.examples, 'example')} rightly have no label"
    return (
        [f"{what}. Their precision, recall and F are undefined, and the samples averages {treated}."] if empty else []
    )


def plan(session: Session, run: StoredRun, request: Request) -> Callable[[], Metrics]:
    """Read what is needed. The function that is returned does any resampling, and needs the store no longer."""
    features = run.features
    if request.ks and Feature.RANKS not in features:
        raise EvalstoreError(f"--k is for ranking runs, and {run} is a {run.run.task} run.")
    keys = tuple(find_class(session, [run], label)[1] for label in request.labels) or None
    averaging = Averaging(request.beta or 1.0, request.fill, keys, request.truth_only)
    by = _slice_names(run, request.by)
    listed = [measure for measure in all_measures([*STORED_KS, *request.ks]) if _is_listed(measure, run)]
    measures = [measure for measure in listed if measure.applies(features)]

    subject = None
    if request.threshold is not None or (keys and Feature.LABEL_SETS in features):
        from evalstore.analysis import recounting

        subject = recounting.at_threshold(session, run, request.threshold)
        source = recounting.source_of(session, subject, run, run, request.ks, keys, sliced=bool(by))
    else:
        source = reading.source_for(session, [run], measures, sliced=bool(by))
    found = reading.values(session, source, measures, averaging, [run])
    nulls = dict.fromkeys(measure.name for measure in listed)
    values = nulls | found[run.id, tables.WHOLE_RUN][1]
    slices = [
        Slice(row.name, row.value, row.n, row.n < reading.SMALL_SLICE, Record(nulls | numbers))
        for row, numbers in found.values()
        if row.name in by
    ]
    slices.sort(key=lambda part: (by.index(part.by), not part.value, sort_key(part.value)))

    names = [name for name in PER_CLASS if name not in CURVES or Feature.SCORES in features]
    rows = reading.class_rows(session, source, names, averaging) if Feature.CLASSES in features else []
    shown = [row for row in rows if row.picked and (row.listed or row.fp or keys)]
    classes = [
        Record(
            {"label": row.label}
            | {name: _count(getattr(row, name), run) for name in ("support", *COUNTS)}
            | {name: getattr(row, name) for name in (*names, "thin")}
        )
        for row in shown
    ]
    task = TASKS[run.run.task]
    cells = confusions(session, run, source, {row.code: row.label for row in rows}) if task.has_confusion else []

    notes = _class_notes(shown, request, features)
    if Feature.LABEL_SETS in features:
        notes += _example_notes(session, run, source, request)
    if run.layout.not_probabilities:
        notes.append(f"log_loss, brier and ece are undefined, because {run.layout.not_probabilities}.")
    if small := [f"{part.by} = {quoted(part.value)}" for part in slices if part.small]:
        notes.append(f"Small slices, with under {reading.SMALL_SLICE} examples: {listing(small)}.")
    first = headline(run, request.beta, request.ks)
    result = Metrics(
        run.run, Record(values), tuple(classes), tuple(cells), tuple(slices), Record(), tuple(notes), tuple(first)
    )
    if not request.intervals:
        return lambda: result

    from evalstore.analysis import intervals  # NumPy is slow to import, and plain metrics don't need it.

    usual = ["precision", "recall", "f1", *(["fbeta"] if request.beta else [])]
    wanted = [
        measure
        for measure in measures
        if measure.name in first or measure.scope in ("run", "positive") or measure.metric.name in usual
        if measure.metric.name != "fbeta" or request.beta
    ]
    per_class = [
        name
        for name in names
        if name in usual or PER_CLASS[name].kind is Kind.CURVE or (PER_CLASS[name].trials and task.counts_once)
    ]
    pending = intervals.gather(
        session, subject or subject_of(session, run), source, wanted, values, per_class if rows else [], averaging
    )
    if thin := [row.label for row in shown if row.thin]:
        notes.append(
            f"Thin classes, with under {reading.THIN} hits or misses: {quoted_listing(thin)}. "
            "Intervals of F-scores and averages that include them may be too narrow."
        )
    return lambda: replace(
        result, intervals=Record(pending.finish(session, request.resamples, request.seed)), notes=tuple(notes)
    )
