"""Runs as the store records them, and the names that users call them by."""

import json
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from datetime import UTC, date, datetime
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record
from evalstore.interface.runs import Run, Truth
from evalstore.interface.values import RunRef
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, nearest, plural, quoted, quoted_listing

# The most characters that tags may add to a run's name.
_TAG_WIDTH = 30


@dataclass(frozen=True)
class RunSchema:
    """What a run's rows hold."""

    has_rows: bool = True
    has_ids: bool = False
    weighted: bool = False
    counted: bool = False
    slices: Sequence[str] = ()
    kept: Sequence[str] = ()
    # The class of each entry of `scores`. A winner's confidence has none.
    score_codes: Sequence[int] = ()
    # Why scores are no probabilities, where they aren't.
    not_probabilities: str | None = None
    scheme: str | None = None
    # A digest of the order of rows that were shuffled. Places in such a run only match under an equal one.
    shuffle: str | None = None
    # Whether each row has the digest `content`.
    has_content: bool = False
    # The column that names each example's independent unit, and the one that tells the repeats of an id apart.
    cluster: str | None = None
    repeat: str | None = None
    # The name of each entry of `measures`.
    measures: Sequence[str] = ()
    # Mixed with a killed ingest's rows beyond repair (see `upgrade_0001`). Only its name is left.
    damaged: bool = False
    # Of a run counted on Spark: a hash of all that was read, by which a source that has changed is noticed,
    source_mark: str | None = None
    # and the number of its clusters, where they are so many that the stored cells name only blocks of them.
    clusters: int | None = None
    # The keys of the classes that are in no average, how spans match if not exactly, and the least relevant grade.
    background: Sequence[str] = ()
    match: str | None = None
    relevant_from: float | None = None
    # Whether some examples have labels that nobody judged, in `detail`. Their scores for those are null.
    has_unjudged: bool = False

    @property
    def one_each(self) -> bool:
        """Whether each stored row is one example."""
        return self.has_rows and not self.counted


class Class(NamedTuple):
    code: int
    label: str
    key: str
    declared: bool
    positive: bool
    background: bool = False


@dataclass(frozen=True)
class StoredRun:
    run: Run
    capabilities: frozenset[str]
    schema: RunSchema
    # For a run on a test set: the version that it was stored under, and as JSON what its predictions hold.
    first_truth_version: int | None = None
    prediction_layout: str | None = None
    # The tags that a checkpoint was ingested with, which later edits leave as they were.
    first_tags: str = ""

    @property
    def id(self) -> int:
        return self.run.id

    def __str__(self) -> str:
        return title(self.run)

    def require_truth(self) -> None:
        if not self.run.examples:
            why = " ".join(
                note.template for note in self.run.warnings if note.code in ("not_scored", "examples_retired")
            )
            raise EvalstoreError(f"{self} has no example with a truth yet. {why or 'Add it with `evalstore truth`.'}")

    def require_rows(self, purpose: str) -> None:
        if not self.schema.has_rows:
            raise EvalstoreError(
                f"{self} was counted on Spark, so the store has none of its rows, which {purpose} needs. "
                f"They are in {self.run.source}."
            )


def title(run: Run) -> str:
    return f"{run.name} @{run.id} of {run.evaluated_at:%Y-%m-%d}"


def naive(moment: datetime) -> datetime:
    return moment.astimezone(UTC).replace(tzinfo=None)


def measure_capability(name: str) -> str:
    """What a run has among its capabilities for each of its measures."""
    return f"measure:{name}"


def _stored(row: Row) -> StoredRun:
    options = json.loads(row.options) if '"step"' in row.options else {}
    run = Run(
        id=row.run_id,
        name=row.name,
        experiment=row.experiment,
        task=row.task,
        evaluated_at=row.evaluated_at.replace(tzinfo=UTC),
        examples=row.examples,
        unanswered=row.unanswered,
        tags=Record(json.loads(row.tags)),
        warnings=tuple(map(Note, row.warning_codes, row.warnings)),
        positive=row.positive,
        source=row.source,
        test_set=row.test_set,
        git_commit=row.git_commit,
        ingested_at=row.ingested_at.replace(tzinfo=UTC),
        uuid=row.uuid,
        superseded=row.superseded_at is not None,
        truth=None if row.truth_name is None else Truth(row.truth_name, row.truth_version),
        pending=row.pending or 0,
        has_scores="scores" in row.features,
        step=options.get("step"),
        provenance=Record(json.loads(row.provenance or "{}")),
        **{name: getattr(row, name) for name in ("judge", "rater", "author", "pulled", "estimated", "needs_labels")},
    )
    schema = RunSchema(**json.loads(row.layout))
    capabilities = frozenset([*row.features, *map(measure_capability, schema.measures)])
    return StoredRun(
        run, capabilities, schema, row.first_truth_version, row.prediction_layout, repr(options.get("tag"))
    )


def _load(session: Session, *conditions: Expr) -> list[StoredRun]:
    runs = tables.runs
    # Ids follow the order in which runs came to this store, and stores must agree on which of two runs is the newer.
    query = sa.select(runs).where(*conditions).order_by(runs.c.evaluated_at, runs.c.ingested_at, runs.c.run_id)
    return [_stored(row) for row in session.rows(query)]


def training_runs(runs: Iterable[StoredRun]) -> list[list[StoredRun]]:
    """The checkpoints of each, by step, with the one that ended first in front. A run with no step stands alone.

    `runs` come oldest first. A step that comes again begins another training run.
    """
    found, current = dict[int, dict[int, StoredRun]](), dict[object, int]()
    for run in runs:
        key, step = (run.run.experiment, run.run.name, run.first_tags), run.run.step
        if step is None:
            found[run.id] = {0: run}
            continue
        if key not in current or step in found[current[key]]:
            current[key] = run.id
        found[current[key]] = found.pop(current[key], {})
        found[current[key]][step] = run
    return [[steps[step] for step in sorted(steps)] for steps in found.values()]


def training_runs_of(session: Session, experiment: str | None, names: Sequence[str]) -> list[list[StoredRun]]:
    runs = select_runs(session, experiment, names, superseded=True, damaged=True)
    return training_runs(run for run in runs if not run.run.superseded)


def select_runs(
    session: Session,
    experiment: str | None = None,
    names: Sequence[str] = (),
    since: datetime | None = None,
    tags: Iterable[tuple[str, str]] = (),
    *,
    superseded: bool = False,
    damaged: bool = False,
) -> list[StoredRun]:
    """The runs that pass the filters, oldest first.

    A run is `superseded` where a rewritten file replaced it, or a later checkpoint. Those come only if asked for.
    """
    runs = tables.runs.c
    conditions: list[Expr] = [] if superseded else [runs.superseded_at.is_(None)]
    if experiment is not None:
        conditions.append(runs.experiment == experiment)
    if names:
        conditions.append(runs.name.in_(names))
    if since is not None:
        conditions.append(runs.evaluated_at >= naive(since))
    wanted = list(tags)
    found = [run for run in _load(session, *conditions) if all(run.run.tags.get(key) == value for key, value in wanted)]
    found = found if superseded else [checkpoints[-1] for checkpoints in training_runs(found)]
    for run in found:
        if run.schema.damaged and not damaged:
            session.warn_once(Note("damaged_run", _why_unusable(run)))
    return [run for run in found if damaged or not run.schema.damaged]


def _why_unusable(run: StoredRun) -> str:
    return (
        f"{run} is mixed with the rows of an ingest that was killed, so it is left out of every result. "
        f"Remove it with `evalstore delete @{run.id}`, and ingest {run.run.source or 'its data'} again."
    )


def require_runs(
    session: Session, experiment: str | None, names: Sequence[str], since: datetime | None
) -> list[StoredRun]:
    """As `select_runs`, but a name or an experiment that matches nothing is an error."""
    found = select_runs(session, experiment, names)
    if experiment is not None and not found and not select_runs(session, experiment):
        raise unknown(session, "experiment", experiment)
    for name in set(names) - {run.run.name for run in found}:
        raise unknown(session, "name", name, experiment)
    recent = [run for run in found if since is None or run.run.evaluated_at >= since]
    if not recent:
        raise EvalstoreError(
            f"There are no runs since {since:%Y-%m-%d %H:%M} UTC." if found else "The store has no runs."
        )
    return recent


def series_of(session: Session, run: Run) -> list[StoredRun]:
    """A checkpoint stands for its training run in it."""
    if run.step is None:
        return select_runs(session, run.experiment, [run.name])
    every = training_runs_of(session, run.experiment, [run.name])
    return [next((it for it in checkpoints if it.id == run.id), checkpoints[-1]) for checkpoints in every]


def successor(session: Session, run: StoredRun) -> StoredRun:
    """The run that now stands in the place of a superseded one."""
    runs, found, passed = tables.runs.c, [run], set[int]()
    # Two stores that saw a file's versions in opposite orders leave a circle when they are merged.
    while found and found[0].run.superseded and found[0].id not in passed:
        passed.add(found[0].id)
        found = _load(
            session,
            runs.uuid
            == sa.select(runs.superseded_by).where(runs.run_id == found[0].id).correlate(None).scalar_subquery(),
        )
    if not found or found[0].run.superseded:
        raise EvalstoreError(f"The file of {run} was rewritten, and no stored run has taken its place. Name another.")
    return found[0]


def unknown(session: Session, column: str, value: str, experiment: str | None = None) -> EvalstoreError:
    """The error for a run name or an experiment that the store lacks."""
    query = sa.select(tables.runs.c[column]).where(tables.runs.c.superseded_at.is_(None)).distinct().order_by(column)
    if experiment is not None:
        query = query.where(tables.runs.c.experiment == experiment)
    known = [row[0] for row in session.rows(query)]
    what = "experiment" if column == "experiment" else "run named"
    place = "" if experiment is None else f" in experiment {quoted(experiment)}"
    hint = nearest(value, known) or (f" There are {quoted_listing(known, 8)}." if known else " See `evalstore runs`.")
    return EvalstoreError(f"There is no {what} {quoted(value)}{place}.{hint}")


def find_run(session: Session, reference: RunRef, experiment: str | None = None) -> StoredRun:
    """`prod` is the newest of a series, `prod~1` the one before, `prod@2026-03-01` that day's last, `@12` an id.

    `bert@step=3` is a checkpoint of the training run that `bert` is the last of.
    """
    found = find_any_run(session, reference, experiment)
    if found.schema.damaged:
        raise EvalstoreError(_why_unusable(found))
    if found.run.judge:
        text = f"The scores of {found} rest on a truth that is {found.run.labelled_by}, and that no person has checked."
        session.warn_once(Note("model_labelled", text))
    return found


def find_any_run(session: Session, reference: RunRef, experiment: str | None = None) -> StoredRun:
    """As `find_run`, but the run may be a damaged one."""
    if isinstance(reference, Run | int):
        reference = f"@{reference.id if isinstance(reference, Run) else reference}"
    if by_id := re.fullmatch(r"@(\d{1,9})", reference):
        if found := _load(session, tables.runs.c.run_id == int(by_id[1])):
            return found[0]
        raise EvalstoreError(f"There is no run {reference}. `evalstore runs` lists them.")

    # A name may itself look like `name~1`, and then wins.
    name, day, back = reference, None, 0
    series = select_runs(session, experiment, [name], damaged=True)
    if not series and (parts := re.fullmatch(r"(.+)@step=(\d{1,18})", reference, re.DOTALL)):
        return _checkpoint(session, find_any_run(session, parts[1], experiment).run, int(parts[2]))
    if not series and (parts := re.fullmatch(r"(.+?)(?:@(\d{4}-\d\d-\d\d))?(?:~(\d{1,9}))?", reference, re.DOTALL)):
        name, day, back = parts[1], parts[2], int(parts[3] or 0)
        series = select_runs(session, experiment, [name], damaged=True)
    if not series:
        if name.isdecimal():
            raise EvalstoreError(f"There is no run named {quoted(name)}. For the run with that id, write @{name}.")
        raise unknown(session, "name", name, experiment)
    if len(experiments := sorted({found.run.experiment for found in series})) > 1:
        raise EvalstoreError(
            f"{quoted(name)} is used in the experiments {quoted_listing(experiments)}. Choose one with "
            f"{flag('--experiment')}."
        )
    index = len(series) - 1 if day is None else _last_on(series, day)
    if index < back:
        raise EvalstoreError(f"There is no {quoted(reference)}: {quoted(name)} has only {plural(index + 1, 'run')}.")
    if name == reference:
        _say_whose(session, series)
    return series[index - back]


def _checkpoint(session: Session, last: Run, step: int) -> StoredRun:
    every = training_runs_of(session, last.experiment, [last.name])
    own = next((it for it in every if last.id in (run.id for run in it)), [])
    if found := next((run for run in own if run.run.step == step), None):
        return found
    steps = [str(run.run.step) for run in own if run.run.step is not None]
    has = f"Its steps are {listing(steps, 12)}" if steps else f"It was ingested with no {flag('--step')}"
    raise EvalstoreError(f"{title(last)} has no step {step}. {has}.")


def _say_whose(session: Session, series: Sequence[StoredRun]) -> None:
    """After a pull, a name that meant one's own run may mean a colleague's."""
    newest, own = series[-1].run, [found.run for found in series if not found.run.pulled]
    if newest.pulled and own:
        by = f"which {newest.author} ingested in another store" if newest.author else "which came from another store"
        text = f"{quoted(newest.name)} means the newest, {title(newest)}, {by}. Your own newest is @{own[-1].id}."
        session.warn_once(Note("pulled_run", text))


def _last_on(series: Sequence[StoredRun], day: str) -> int:
    days: list[date] = [found.run.evaluated_at.date() for found in series]
    matches = [index for index, found in enumerate(days) if found.isoformat() == day]
    if not matches:
        raise EvalstoreError(
            f"{quoted(series[0].run.name)} has no run on {day} (UTC). Its runs go from {days[0]} to {days[-1]}."
        )
    return matches[-1]


def classes_of(session: Session, run_id: int) -> list[Class]:
    classes = tables.classes
    query = sa.select(*(classes.c[name] for name in Class._fields)).where(classes.c.run_id == run_id)
    return [Class(*row) for row in session.rows(query.order_by(classes.c.code))]


def display_names(runs: Iterable[Run]) -> Mapping[int, str]:
    """The shortest names that tell these runs apart."""
    distinct = {run.id: run for run in runs}.values()
    dated = {
        run.id: f"{run.name}@{run.evaluated_at:%Y-%m-%d}" if run.step is None else f"{run.name}@step={run.step}"
        for run in distinct
    }
    names, dates = Counter(run.name for run in distinct), Counter(dated.values())
    return {
        run.id: run.name
        if names[run.name] == 1
        else dated[run.id]
        if dates[dated[run.id]] == 1
        else f"{run.name} @{run.id}"
        for run in distinct
    }


def names_of(runs: Sequence[StoredRun]) -> dict[int, str]:
    """Runs that share a name are told apart by their tags where those do it, as in `bert seed=2`, or else by date."""
    names, series = dict(display_names(run.run for run in runs)), defaultdict[str, list[Run]](list)
    for run in runs:
        series[run.run.name].append(run.run)
    for name, alike in series.items():
        keys = sorted({key for run in alike for key in run.tags if len({it.tags.get(key) for it in alike}) > 1})
        tagged = {
            run.id: " ".join([name, *(f"{key}={run.tags[key]}" for key in keys if key in run.tags)]) for run in alike
        }
        distinct = len(set(tagged.values()) - set(names.values())) == len(alike)
        if distinct and max(map(len, tagged.values())) <= len(name) + _TAG_WIDTH:
            names |= tagged
    return names
