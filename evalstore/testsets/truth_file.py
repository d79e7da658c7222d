"""A file or frame of truth, read and checked as the values that it gives each example."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.align import align
from evalstore.columns.extras import check_amounts, check_clusters
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.columns.staging import Aligned, Input, MatchRules
from evalstore.columns.table import Column, Table
from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset, Task
from evalstore.tasks.rows import FoundColumns, ParsedRun, RunInput, layout_of, parse_matched
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.examples import TRUTH, column_field, labels_among
from evalstore.testsets.review import ORIGINAL
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import find_key, key_of
from evalstore.text.wording import quoted, quoted_listing


@dataclass(frozen=True)
class TruthFile:
    """`rows` has `place` and `example_id`. Each of `values` is a column of it, by the field that it sets."""

    name: str
    task: str
    has_ids: bool
    rows: Relation
    values: Mapping[str, Expr]
    settings: Settings
    warnings: Sequence[Note] = ()
    # Whether the user named its classes, which vouches for new ones.
    declares_classes: bool = False
    # Where the truth is a 0/1 column for each label: those labels.
    label_columns: Sequence[str] | None = None
    # The columns that nothing reads.
    unused: Sequence[str] = ()
    # In a review file: the column of `rows` that has each truth as it was written. Only edited rows then have a truth.
    original: Expr | None = None
    # What the store remembers its statements under. A table from Python has nothing to be known by.
    source: str | None = None
    # Where a batch follows the file, the absolute path that `truth` knows it by.
    followed_path: str | None = None
    label_map: Mapping[str, str] = field(default_factory=dict)
    # The field that each row's label goes to, where it is a rater's or a judge's and no ruling.
    label_field: Expr | None = None

    @property
    def is_followed(self) -> bool:
        return self.followed_path is not None

    def is_own(self, source: Expr) -> Expr:
        return f.coalesce(source.in_([name for name in (self.source, self.followed_path) if name]), sa.false())  # type: ignore[no-any-return]

    def stated(self) -> Select:
        """A row with `place`, `example_id`, `field` and `value` for each value that the file gives.

        An empty truth says nothing. Nor does an empty detail, so a corrected sentence keeps its words.
        """
        rows, parts = self.rows, []
        for name, value in self.values.items():
            to = self.label_field if name == TRUTH and self.label_field is not None else sa.literal(name)
            query = sa.select(rows.c.place, rows.c.example_id, to.label("field"), value.label("value"))
            if not name.startswith(column_field("")):
                query = query.where(self.values[TRUTH].is_not(None), value.is_not(None))
            if name != TRUTH and self.label_field is not None:  # Each of an example's raters may have a row.
                first = f.arg_min(value, rows.c.place).label("value")
                query = query.with_only_columns(
                    f.min(rows.c.place).label("place"), rows.c.example_id, to.label("field"), first
                )
                query = query.group_by(rows.c.example_id)
            parts.append(query)
        return sa.select(sa.union_all(*parts).subquery())


def _with_known_columns(table: Table, options: IngestOptions, known: Settings, *, is_review: bool) -> IngestOptions:
    """A column that the test set has is read without being named again, and keeps its name.

    In a review file such columns are only there to be looked at, and a spreadsheet may have reformatted them.
    """
    spelled = {roles.plain_name(name): name for name in known.columns}

    def present(name: str | None) -> str | None:
        return name if name and not table.headless and roles.lookup(table, name) else None

    given = ColumnUses.of(options).renamed(lambda name: spelled.get(roles.plain_name(name), name))
    return replace(
        (given if is_review else given.plus(known.only(present))).put_in(options),
        id=options.id or present(known.id_column),
        truth=options.truth or present(known.truth_column),
        classes=options.classes or (known.classes if "classes" in TASKS[options.task].options else ()),
    )


def column_values(rows: Relation, options: IngestOptions) -> dict[str, Expr]:
    """The text of each weight, count, cluster, slice and kept column in matched rows, by the field that holds it."""
    fields = {"weight": options.weight, "copies": options.count, "cluster": options.cluster}
    fields |= {f"slice{index}": name for index, name in enumerate(options.slice)}
    fields |= {f"kept{index}": name for index, name in enumerate(options.keep)}
    return {
        column_field(name): sa.cast(rows.c[key], sa.String) for key, name in fields.items() if name and key in rows.c
    }


def truth_fields(task: Task, dataset: RunDataset, rows: Relation) -> dict[str, Expr]:
    """The truth of readable rows, and what the task keeps beside it, in a form that its layout reads back."""
    exported = dict(task.exported(dataset, rows))
    del exported["prediction"]
    return {name if name == TRUTH else f"true_{name}": value for name, value in exported.items()}


def labels_in_truth(session: Session, task: Task, classes: Sequence[Class], cells: Relation) -> tuple[str, ...]:
    outcomes = task.outcomes(cells, []).subquery()
    held = session.rows(sa.select(outcomes.c.code).where(outcomes.c.tp + outcomes.c.fn > constant(0)).distinct())
    return tuple(classes[code].label for code in sorted(row.code for row in held))


def _canonical(session: Session, task: Task, parsed: ParsedRun, known: Settings) -> Relation:
    """Each truth by `position`, in one spelling, so that writing it another way is no correction."""
    classes, rows = parsed.labels.classes, parsed.rows
    if task.has_confusion:
        held = {key_of(label): label for label in reversed(known.labels)}
        pairs = [(label, key) for key, label in held.items()] if len(held) <= 2 else []
        spelled = ((c.code, held.get(c.key) or held.get(find_key(c.label, pairs) or "", c.label)) for c in classes)
        labels = session.upload(spelled, code="INTEGER", label="VARCHAR")
        query = sa.select(rows.c.position, labels.c.label.label(TRUTH))
        return session.stage(query.join_from(rows, labels, labels.c.code == rows.c.truth))
    dataset = RunDataset(
        task, frozenset({*task.capabilities, *parsed.capabilities}), parsed.schema, classes, rows, rows
    )
    readable = task.readable(rows, 0).subquery()
    fields = truth_fields(task, dataset, readable)
    return session.stage(sa.select(readable.c.position, *(value.label(name) for name, value in fields.items())))


def _sides(session: Session, table: Table, options: IngestOptions, known: Settings) -> FoundColumns | None:
    """What the task's layout finds beside a run that says nothing. None where the file holds only columns."""
    nothing = Table("the run", [Column("prediction", sa.literal("[]"))], stored=True)
    job = RunInput(session, session, nothing, table, replace(options, prediction="prediction"))
    try:
        return layout_of(TASKS[options.task]).read(job)
    except EvalstoreError:
        if known.labels and ColumnUses.of(options).columns and roles.find_truth(table, options, own_file=True) is None:
            return None
        raise


def _checked_truths(
    session: Session, sides: FoundColumns, aligned: Aligned, options: IngestOptions, known: Settings
) -> ParsedRun:
    """A truth is checked by scoring it as its own prediction. A weight of 0 doesn't spare it that."""
    rows, task = aligned.rows, TASKS[options.task]
    rest = (column for column in rows.c if column.name not in ("prediction", "weight", "copies"))
    echoed = sa.select(*rest, rows.c.truth.label("prediction")).subquery()
    schema = replace(aligned.schema, weighted=False, counted=False, slices=(), kept=(), cluster=None)
    lists_of = {side: sides.label_lists["truth"] for side in ("truth", "prediction") if "truth" in sides.label_lists}
    # A first truth with no label in it has mostly been misread.
    options = replace(options, background=()) if known.labels else options  # An update may lack that class.
    job = RunInput(session, session, aligned.run, None, options, known.labels or (() if options.insist else None))
    matched = replace(aligned, rows=echoed, schema=schema, fixed_places=True)
    return parse_matched(task, job, replace(sides, label_lists=lists_of, warnings=(), hints=()), matched)


def _in_order(session: Session, aligned: Aligned) -> Relation:
    """Without ids an example is known by its number from 1, which empty rows don't count towards."""
    rows = aligned.rows
    if aligned.schema.has_ids:
        return rows
    if aligned.schema.shuffle:
        raise EvalstoreError(
            f"{aligned.run.name} has no ids, and a data frame's index that is out of order. Give it an id column "
            f"({flag('--id', 'index')} takes the index), or sort the rows."
        )
    number = sa.cast(f.row_number().over(order_by=rows.c.place), sa.String)
    return session.stage(sa.select(rows, number.label("example_id")))


def _edited(aligned: Aligned) -> Aligned:
    """The rows of a review file that someone changed. A spreadsheet reformats both of a row's truths alike."""
    rows = aligned.rows
    edited = sa.select(rows).where(rows.c.written.is_distinct_from(rows.c.original))
    return replace(aligned, rows=edited.subquery())


def _with_truths(
    session: Session, file: TruthFile, sides: FoundColumns, aligned: Aligned, options: IngestOptions, known: Settings
) -> TruthFile:
    task = TASKS[options.task]
    parsed = _checked_truths(session, sides, aligned, options, known)
    truths = _canonical(session, task, parsed, known)
    fields = list(truths.c)[1:]
    query = sa.select(file.rows, *(column.label(f"own_{column.name}") for column in fields))
    rows = query.select_from(file.rows.outerjoin(truths, truths.c.position == file.rows.c.place)).subquery()
    labels, label_columns = labels_among(session, task.name, sa.select(truths.c.truth)), sides.label_lists.get(TRUTH)
    settings = replace(
        file.settings,
        classes=file.settings.classes or tuple(label_columns or ()),
        labels=tuple(labels) or labels_in_truth(session, task, parsed.labels.classes, parsed.cells),
        details=tuple(column.name for column in fields[1:]),
    )
    values = {column.name: rows.c[f"own_{column.name}"] for column in fields} | column_values(rows, options)
    return replace(
        file, rows=rows, values=values, settings=settings, warnings=parsed.warnings, label_columns=label_columns
    )


def read_truth(session: Session, table: Table, options: IngestOptions, test_set: StoredTestSet | None) -> TruthFile:
    known, declared = test_set.settings if test_set else Settings(), options.classes
    original = roles.lookup(table, ORIGINAL) if test_set and not table.headless else None
    options = _with_known_columns(table, table.options(options), known, is_review=original is not None)
    sides = _sides(session, table, options, known)
    given, truth = Input(table, {}), None
    if sides is None and options.shape is Shape.RANKING and not table.headless:
        given = replace(given, identity=roles.find(table, roles.ID, options.id) or roles.find(table, roles.QUERY))
    if sides is not None and sides.truths is not None:
        given = replace(sides.truths, fields={**sides.run.fields, **sides.truths.fields})
        if given.table.columns is table.columns and not (table.headless or "truth" in sides.label_lists):
            truth = roles.find_truth(table, options, own_file=True)
    if truth and original:
        given = replace(given, fields={**given.fields, "written": truth.text, "original": original.text})
    aligned = align(session, given, None, options, sides.rules if sides else MatchRules())
    check_amounts(aligned)
    check_clusters(aligned)
    rows = _in_order(session, aligned)
    identity = None if given.table.headless else given.identity or roles.find(given.table, roles.ID, options.id)
    settings = Settings(
        **vars(ColumnUses.of(options)),
        positive=options.positive,
        background=options.background,
        classes=tuple(declared),
    )
    if original is None and given.table.columns is table.columns:
        # The first names stay. One update that reads `--truth corrected` says nothing about the next.
        settings = replace(
            settings,
            id_column=known.id_column or (identity.name if identity else None),
            truth_column=known.truth_column or (truth.name if truth else None),
        )
    values, warnings = column_values(rows, options), list(aligned.warnings)
    file = TruthFile(table.name, options.task, aligned.schema.has_ids, rows, values, settings, warnings, bool(declared))
    used = [identity, truth, *roles.assigned(table, options)]
    unused = [column.name for column in table.named if column not in used]
    if sides is None:
        if unused:
            text = f"{table.name} has no column that looks like the truth, so no truth was changed. Not used: "
            warnings.append(Note("no_truth_column", f"{text}{quoted_listing(unused)}. {flag('--truth')} names one."))
        return file
    if not (truth and original):
        file = replace(file, unused=unused if truth else ())
        return _with_truths(session, file, sides, aligned, options, known)

    if session.count((edited := _edited(aligned)).rows):
        file = _with_truths(session, file, sides, edited, options, known)
    else:
        text = f"Nobody has edited the {quoted(truth.name)} column of {table.name}. Its suggestions are not read."
        warnings.append(Note("review_unedited", text))
    values = {TRUTH: sa.cast(sa.null(), sa.String), **file.values}
    return replace(file, values=values, original=file.rows.c.original)
