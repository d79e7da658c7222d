"""Stored runs as the queries over their rows need them, and the metric that a user means for them."""

from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import plain_name
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import Relation, among
from evalstore.errors import EvalstoreError
from evalstore.interface.shared import AgainstTruth
from evalstore.interface.values import RunRef
from evalstore.metrics import names
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.metrics.registry import METRICS, WHAT_IT_TAKES, Capability, Kind
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset, with_sums
from evalstore.tasks.examples import all_rows
from evalstore.tasks.headline import default_metric, share_positive
from evalstore.text.flags import flag
from evalstore.text.spelling import NUMBER, find_key, sort_key
from evalstore.text.wording import listing, nearest, quoted, quoted_listing


class UnknownClassError(EvalstoreError):
    label: str


def dataset_of(session: Session, run: StoredRun) -> RunDataset:
    task = TASKS[run.run.task]
    run.require_truth()
    if run.run.truth is None:
        rows: Relation = with_sums(task.stored_rows(run)).subquery()
    else:
        from evalstore.testsets import runs  # It loads the layouts, which other runs don't need.

        rows = runs.rows_of(session, run)
    return RunDataset.of(session, task, run, rows)


def with_pending(session: Session, run: StoredRun, *, text: bool = True) -> tuple[RunDataset, Relation]:
    """All of a run's examples, the pending ones with a null truth, and the `slices` that they name."""
    if not (run.run.pending and run.run.truth):
        dataset = dataset_of(session, run)
        return dataset.with_rows(all_rows(dataset)), tables.rows_of(tables.slices, run.id)
    from evalstore.tasks.rows import dataset_from  # It loads the layouts, which other runs don't need.
    from evalstore.testsets import runs

    parsed = runs.with_pending(session, run, text=text)
    return dataset_from(TASKS[run.run.task], parsed).with_rows(parsed.rows), parsed.slices


def whole(session: Session, *datasets: RunDataset) -> Sequence[RunDataset]:
    """Rows that stand for all of the runs' examples.

    Several runs must have the same ones, and are estimated together.
    """
    if all(dataset.pending is None for dataset in datasets):
        return datasets
    from evalstore.estimates.rows import estimated  # NumPy is slow to import.

    return session.once(("estimated", *map(id, datasets)), lambda: (datasets, estimated(session, datasets)))[1]


def whole_of(session: Session, run: StoredRun) -> RunDataset:
    """As `dataset_of`, for metrics and not for examples."""
    if not run.run.estimated:
        return dataset_of(session, run)
    return session.once(
        ("whole", run.id, run.run.truth, run.run.rater), lambda: whole(session, dataset_of(session, run))[0]
    )


def require_known(run: StoredRun, purpose: str) -> None:
    if run.run.estimated and run.run.needs_labels:
        raise EvalstoreError(f"{run} has too few labels for {purpose}. {run.run.needs_labels}")


@contextmanager
def reading_runs(
    database: Database,
    runs: Iterable[RunRef | None],
    experiment: str | None,
    truth: AgainstTruth,
    within: Session | None = None,
    **filters: Any,
) -> Iterator[Session]:
    """`Database.reading`, in which the named runs read as they score against the `truth` that is asked for.

    If none is named, those of the experiment that pass the `filters` of `select_runs` do.
    """
    with database.reading(within) as session:
        if truth.truth_flags:
            from evalstore.testsets.rescore import show_truth

            named = [catalog.find_run(session, name, experiment) for name in runs if name is not None]
            show_truth(session, named or catalog.select_runs(session, experiment, **filters), truth)
        yield session


def find_class(session: Session, runs: Sequence[StoredRun], text: object) -> tuple[str, str]:
    """The label and key of the class that a user typed, in any of the runs."""
    if all(Capability.CLASSES not in run.capabilities for run in runs):
        raise EvalstoreError(f"{runs[-1]} has no class {quoted(text)}: that needs {WHAT_IT_TAKES[Capability.CLASSES]}.")
    classes = tables.classes.c
    query = sa.select(classes.label, classes.key).distinct().where(among(classes.run_id, (run.id for run in runs)))
    known = sorted(((row.label, row.key) for row in session.rows(query)), key=lambda pair: sort_key(pair[0]))
    key = find_key(text, known)
    if key is None:
        labels = [label for label, _ in known]
        hint = nearest(str(text), labels[:5000]) or f" Its classes are {quoted_listing(labels, 8)}."
        error = UnknownClassError(f"{runs[-1]} has no class {quoted(text)}.{hint}")
        error.label = str(text)
        raise error
    return next(pair for pair in known if pair[1] == key)


def find_measure(runs: Sequence[StoredRun], text: str) -> str:
    """The name of the measure that a user typed, in any of the runs."""
    known = list(dict.fromkeys(name for run in reversed(runs) for name in run.schema.measures))
    found = [name for name in known if name == text] or [name for name in known if plain_name(name) == plain_name(text)]
    if not found:
        hint = f" Its measures are {quoted_listing(known)}." if known else ""
        raise EvalstoreError(
            f"{runs[-1]} has no measure {quoted(text)}.{nearest(text, known) or hint} A column becomes a measure when "
            f"the run is ingested with {flag('--measure')}."
        )
    return found[0]


def same_task(runs: Sequence[StoredRun]) -> None:
    if other := next((run for run in runs if run.run.task != runs[0].run.task), None):
        raise EvalstoreError(
            f"{runs[0]} is a {runs[0].run.task} run and {other} a {other.run.task} run, so they can't be compared. "
            "Name runs of one task."
        )
    for rule in ("background", "match", "relevant_from"):
        if other := next(
            (it for it in runs if (getattr(it.schema, rule) or None) != (getattr(runs[0].schema, rule) or None)), None
        ):
            raise EvalstoreError(
                f"{runs[0]} and {other} differ in {IngestOptions.flag(rule)}, so their metrics mean different things. "
                "Ingest them with the same."
            )


def resolve_metric(
    session: Session,
    runs: Sequence[StoredRun],
    name: str | None,
    *,
    every: bool = True,
    beta: float | None = None,
    classes_of: Sequence[StoredRun] | None = None,
    costs: Costs | None = None,
) -> MetricSpec:
    """The metric that `name` means, or the default. It must apply to `every` run, or else to at least one.

    With `costs`, the default is the expected cost.
    """
    default = default_metric(runs) if costs is None else next(m.name for m in METRICS if m.takes_costs)
    spec = names.parse(name or default, partial(find_class, session, classes_of or runs), partial(find_measure, runs))
    if spec.metric.takes_costs:
        if costs is None:
            raise EvalstoreError(
                f"{spec.name} needs a table of costs. Give {flag('--costs')}, where the command takes it."
            )
        spec = spec.with_costs(costs)
    if beta is not None and not name:
        spec = spec.with_beta()
    if beta is not None and not spec.metric.takes_beta:
        raise EvalstoreError(
            f"{flag('--beta')} has no bearing on {spec.name}. Name an F-beta, such as "
            f"{flag('--metric', 'macro_fbeta')}."
        )
    lacking = [run for run in runs if not spec.applies(run.capabilities)]
    if lacking and (every or len(lacking) == len(runs)):
        if Capability.PROBABILITIES in spec.needs and (reason := lacking[0].schema.not_probabilities):
            raise EvalstoreError(f"{lacking[0]} has no {spec.name}: {reason}.")
        if spec.scope == "positive" and Capability.CLASSES not in lacking[0].capabilities:
            raise EvalstoreError(f"{lacking[0]} has no positive class. Name an average, such as macro_{spec.name}.")
        spec.require(lacking[0].capabilities, lacking[0])
    if spec.metric.kind is Kind.MOMENTS and not any(
        NUMBER.fullmatch(it.key) for it in catalog.classes_of(session, runs[-1].id)
    ):
        raise EvalstoreError(
            f"{runs[-1]} has no {spec.name}: that needs labels that are numbers, as {flag('--map')} can make them."
        )
    positives = {run.run.positive for run in runs}
    if spec.scope == "positive" and (positives == {None} or (every and not share_positive(runs))):
        cause = "no positive class" if positives == {None} else "no positive class in common"
        who = f"{runs[0]} has" if len(runs) == 1 else f"{listing(dict.fromkeys(run.run.name for run in runs), 3)} have"
        raise EvalstoreError(
            f"{who} {cause}, so {quoted(spec.name)} needs an average or a class: "
            f"macro_{spec.name}, micro_{spec.name} or {spec.name}[LABEL]."
        )
    if spec.metric.takes_beta and beta is None:
        raise EvalstoreError(
            f"{spec.name} needs a {flag('--beta')}, where the command takes it. Or use f1, f2 or f0_5."
        )
    return spec


def slice_names(run: StoredRun, wanted: Sequence[str]) -> list[str]:
    known = {name.casefold().strip(): name for name in run.schema.slices}
    for name in wanted:
        if name.casefold().strip() not in known:
            has = f" Its slices are {quoted_listing(known.values())}." if known else ""
            raise EvalstoreError(
                f"{run} has no slice {quoted(name)}.{nearest(name, known.values()) or has} A column becomes a slice "
                f"when the run is ingested with {flag('--slice')}."
            )
    return list(dict.fromkeys(known[name.casefold().strip()] for name in wanted))
