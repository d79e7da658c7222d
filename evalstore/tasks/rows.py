"""What every task's layout ends with: slices numbered, rows in the store's columns, and the test set's fingerprint."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass, field, replace
from typing import Protocol, cast, runtime_checkable

import sqlalchemy as sa

from evalstore.columns import answers, limits
from evalstore.columns.align import align
from evalstore.columns.examples import select_examples
from evalstore.columns.fair_sample import how_labelled_differ
from evalstore.columns.labels import Context, Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.scores import Scores
from evalstore.columns.staging import Aligned, Input, MatchRules
from evalstore.columns.table import Engine, Table
from evalstore.db.catalog import Class, RunSchema
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, hashed, integers, is_finite, when
from evalstore.db.tables import WHOLE_RUN, item_examples
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import RunDataset, Task, with_sums
from evalstore.tasks.summaries import summed
from evalstore.text.notes import Note
from evalstore.text.spelling import key_of


@dataclass(frozen=True)
class RunInput:
    """One run to be read. `engine` is the session, unless the rows are on a cluster."""

    session: Session
    engine: Engine
    run: Table
    truths: Table | None
    options: IngestOptions
    # Where the rows are only some of a test set's: its labels, none of which need occur in them.
    known_labels: Sequence[str] | None = None
    # See `PredictionLayout.literal`.
    literal: bool = False
    # Whether its rows are wanted even where none has a truth.
    needs_pending: bool = False

    def context(self, aligned: Aligned) -> Context:
        known, ends = (
            answers.wanted(self.known_labels or (), self.options),
            self.truths.open_ends if self.truths else (),
        )
        return Context(known, bool(aligned.pending), self.literal, [*self.run.open_ends, *ends])


def inputs(
    run: Table, truths: Table | None, fields: Mapping[str, Expr], true: Mapping[str, Expr]
) -> tuple[Input, Input | None]:
    """The run's and the truth file's. With no truth file, the run's own table gives the `true` fields."""
    return (Input(run, fields), Input(truths, true)) if truths else (Input(run, {**true, **fields}), None)


@dataclass(frozen=True)
class FoundColumns:
    """What a layout finds in a run's file and in its truth's, before any row is read.

    A run on a test set stores the `fields` of `run`, and is scored again from them when the truth changes. So what
    depends on the truth's labels belongs in a layout's `to_rows`, and not in its `read`.
    """

    run: Input
    truths: Input | None
    rules: MatchRules
    scores: Scores | None = None
    # For each side that is known to hold lists of labels, as 0/1 columns do: the labels that it declares.
    label_lists: Mapping[str, Sequence[str]] = field(default_factory=dict)
    warnings: Sequence[Note] = ()
    hints: Sequence[Note] = ()


class TaskLayout(Protocol):
    """The `layout` module of a task."""

    RULES: MatchRules

    def read(self, job: RunInput) -> FoundColumns: ...
    def to_rows(self, job: RunInput, sides: FoundColumns, aligned: Aligned) -> "ParsedRun": ...


@dataclass(frozen=True)
class ParsedRun:
    # As in a `RunDataset`. Where the rows stay on a cluster, the cells stand in for them.
    rows: Relation
    cells: Relation
    # What goes into the task's own tables.
    contents: Mapping[sa.Table, Relation]
    # What a digest of the run has to cover, where there is no file to take one of.
    digested: Sequence[Relation]
    slices: Relation
    labels: Labels
    schema: RunSchema
    capabilities: Collection[Capability]
    unanswered: int
    test_set: str
    warnings: Sequence[Note]
    hints: Sequence[Note] = ()
    pending: int = 0
    # Whether the rows and cells hold the pending examples too, with a null truth, so that the run can be estimated.
    estimated: bool = False
    # Where it can't, and the labelled examples are unlike the rest: how.
    needs_labels: str | None = None
    # The models whose labels stand in for the truth.
    judge: str | None = None
    # Whether all that is known is which examples were right, so that the labels are no classes.
    graded: bool = False
    # Where the rows stay on a cluster: the examples there, with their sums and their labels as text,
    on_cluster: Relation | None = None
    # and rows of `stored_values` that were worked out from them, because the cells would give them only roughly.
    exact_values: Relation | None = None


class MergedRows(Protocol):
    """The cells that came back from a cluster, in place of a run's rows."""

    @property
    def cells(self) -> Relation: ...

    def completed(self, job: RunInput, aligned: Aligned, tally: Relation, run: ParsedRun) -> ParsedRun: ...


@runtime_checkable
class Cluster(Protocol):
    """An `Engine` whose rows are too many to bring here."""

    def merged(self, session: Session, rows: Relation, keys: Sequence[str], mark: Expr, name: str) -> MergedRows: ...


def layout_of(task: Task) -> TaskLayout:
    return cast(TaskLayout, task.layout)


def parse(task: Task, job: RunInput) -> ParsedRun:
    """From a file's columns to a task's rows."""
    sides = layout_of(task).read(job)
    return parse_matched(task, job, sides, align(job.engine, sides.run, sides.truths, job.options, sides.rules))


def parse_matched(task: Task, job: RunInput, sides: FoundColumns, matched: Aligned) -> ParsedRun:
    matched.warnings.extend(sides.warnings)
    is_estimable = task.is_estimable and job.engine is job.session
    aligned = select_examples(matched, job.options, sides.rules, with_pending=is_estimable)
    if job.options.partial and job.known_labels is None:
        job = replace(job, known_labels=())
    if aligned.size or (job.needs_pending and aligned.pending):
        parsed = layout_of(task).to_rows(job, sides, aligned)
    else:
        parsed = unscored(job.session, aligned.schema, _offered(job, sides), job.options.positive, aligned.warnings)
    if aligned.size and aligned.pending and not is_estimable:
        parsed = replace(parsed, needs_labels=how_labelled_differ(matched, task.unit))
    estimated = bool(is_estimable and aligned.size and aligned.pending)
    return replace(parsed, pending=aligned.pending, estimated=estimated, hints=[*sides.hints, *parsed.hints])


def _offered(job: RunInput, sides: FoundColumns) -> set[Capability]:
    """What a run's scores may turn out to give, so that those metrics are null until then, and not unknown."""
    if sides.scores is None or job.options.confidence:
        return {Capability.CONFIDENCE} if sides.scores else set()
    several = {Capability.CLASS_SCORES} if len(sides.scores.names or ()) != 1 else set()
    return {Capability.SCORES, Capability.PROBABILITIES, Capability.CONFIDENCE, *several}


def unscored(
    session: Session,
    schema: RunSchema,
    capabilities: Collection[Capability],
    positive: str | None,
    warnings: Sequence[Note],
) -> ParsedRun:
    """A run with no example to score."""
    types = {"slice_id": "INTEGER", "name": "VARCHAR", "value": "VARCHAR", "counted": "BOOLEAN"}
    whole = session.upload([(WHOLE_RUN, None, None, True, 0, 0, 0)], **types, n="BIGINT", w="DOUBLE", w2="DOUBLE")
    labels = Labels([] if positive is None else [Class(0, positive, key_of(positive), False, True)], {}, ())
    schema = replace(schema, score_codes=(), not_probabilities=None)
    return ParsedRun(whole, whole, {}, [], whole, labels, schema, capabilities, 0, fingerprint(session, ()), warnings)


def slice_columns(schema: RunSchema, rows: Relation) -> list[Expr]:
    return [rows.c[f"slice{index}"] for index in range(len(schema.slices))]


def number_slices(session: Session, schema: RunSchema, cells: Relation) -> Relation:
    """The run's `slices` table, from rows or cells with sums. `part` is the slice column's number."""
    nothing = sa.cast(sa.null(), sa.String)
    parts = [sa.select(constant(-1).label("part"), nothing.label("name"), nothing.label("value"), *summed(cells))]
    for index, (name, value) in enumerate(zip(schema.slices, slice_columns(schema, cells), strict=True)):
        parts.append(sa.select(constant(index), sa.literal(name), value, *summed(cells)).group_by(value))
    found = sa.union_all(*parts).subquery()
    by_size = [found.c.n.desc(), found.c.value]
    number = f.row_number().over(order_by=[found.c.part, *by_size]) + constant(WHOLE_RUN - 1)
    counted = f.row_number().over(partition_by=found.c.part, order_by=by_size) <= constant(limits.SLICE_VALUES)
    return session.stage(sa.select(found, sa.cast(number, sa.Integer).label("slice_id"), counted.label("counted")))


def with_slice_ids(query: Select, schema: RunSchema, rows: Relation, slices: Relation) -> Select:
    """Add `slices` to a query over `rows`."""
    ids = []
    for index, value in enumerate(slice_columns(schema, rows)):
        known = sa.select(slices.c.value, slices.c.slice_id).where(slices.c.part == constant(index)).subquery()
        query = query.join(known, known.c.value == value)
        ids.append(known.c.slice_id)
    return query.add_columns((f.list_value(*ids) if ids else sa.cast(sa.null(), sa.ARRAY(sa.Integer))).label("slices"))


def common_columns(schema: RunSchema, rows: Relation) -> list[Expr]:
    names = ("position", "example_id", "weight", "copies", "scores", "cluster", "content")
    columns: list[Expr] = [rows.c[name] for name in names if name in rows.c]
    if schema.kept:
        columns.append(f.list_value(*(rows.c[f"kept{index}"] for index in range(len(schema.kept)))).label("kept"))
    if schema.measures:
        numbers = (rows.c[f"measure{index}"] for index in range(len(schema.measures)))
        columns.append(f.list_value(*(when(is_finite(number), number) for number in numbers)).label("measures"))
    return columns


def example_mark(schema: RunSchema, rows: Relation, *truth: Expr) -> Expr:
    """A hash of which example a row is and how much it counts. Their sum doesn't depend on the order of the rows."""
    parts = [rows.c.example_id] if schema.has_ids else [rows.c.position] if schema.has_rows else [constant(0)]
    parts += [rows.c.content] if schema.has_content else []
    parts += [rows.c.weight] if schema.weighted else []
    parts += [rows.c.copies] if schema.counted else []
    return hashed(*parts, *truth)


def fingerprint(engine: Engine, marks: Iterable[tuple[str, int]]) -> str:
    """`method-content`, from sums of example marks by truth. Only those of one method can be compared."""
    sums: Counter[str] = Counter()
    for truth, mark in marks:
        sums[truth] += int(mark)
    probe = engine.one(sa.select(hashed(sa.literal("a probe of the hash function"), constant(1), constant(0.5))))[0]
    return f"{int(probe) % 2**16:04x}-{hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:20]}"


def item_rows(
    session: Session,
    aligned: Aligned,
    labels: Labels,
    parts: Sequence[Relation],
    columns: Mapping[str, Expr],
    capabilities: Collection[Capability] = (),
) -> ParsedRun:
    """For tasks with several items in an example. `parts` have a row or none for each position, and give `columns`."""
    rows, schema = aligned.rows, aligned.schema
    slices = number_slices(session, schema, with_sums(rows).subquery())
    lists = {name: f.coalesce(columns[name], integers([])) for name in ("hits", "extras", "misses")}
    query = sa.select(
        *common_columns(schema, rows), *(value.label(name) for name, value in {**columns, **lists}.items())
    )
    query = query.select_from(rows)
    for part in parts:
        query = query.outerjoin(part, part.c.position == rows.c.position)
    stored = session.stage(with_slice_ids(query, schema, rows, slices).order_by(rows.c.position))
    unanswered = f.sum(f.coalesce(stored.c.copies, constant(1))).filter(stored.c.prediction.is_(None))
    found = session.one(
        sa.select(f.sum(example_mark(schema, stored, stored.c.truth)), unanswered).where(stored.c.truth.is_not(None))
    )
    test_set = fingerprint(session, [("", found[0] or 0)])
    warnings = [*aligned.warnings, *labels.warnings]
    summable, contents = with_sums(stored).subquery(), {item_examples: stored}
    return ParsedRun(
        summable,
        summable,
        contents,
        [stored],
        slices,
        labels,
        schema,
        capabilities,
        int(found[1] or 0),
        test_set,
        warnings,
    )


def dataset_from(task: Task, parsed: ParsedRun) -> RunDataset:
    """As `RunDataset.of`, for a run that is not stored."""
    capabilities = frozenset({*task.capabilities, *parsed.capabilities})
    if parsed.schema.has_unjudged:
        capabilities -= {Capability.NEGATIVES, Capability.PROBABILITIES, Capability.CONFIDENCE}
    if parsed.graded:
        capabilities -= {Capability.CLASSES, Capability.NEGATIVES}
    dataset = RunDataset(task, capabilities, parsed.schema, parsed.labels.classes, parsed.rows, parsed.cells)
    return (
        dataset.apart_from_pending()
        if parsed.pending and task.is_estimable and parsed.digested and parsed.schema.has_rows
        else dataset
    )
