"""Match a run's rows with their truth, by id or by position.

These queries run on DuckDB and on Spark.
"""

from collections.abc import Callable
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.extras import extra_fields
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import FILLED, Aligned, Input, MatchRules, Staged, stage
from evalstore.columns.table import Engine
from evalstore.db.catalog import RunSchema
from evalstore.db.sql import Expr, Relation, constant, each, f, hashed, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import digit_key
from evalstore.text.wording import plural, quoted

# Columns that both files have, and that the matched rows keep one of.
_OWN = ("place", "example_id", "state", "frame_index")


def _joined(run: Relation, truths: Relation, on: Expr, *, outer: bool) -> Relation:
    theirs = [column for column in truths.c if column.name not in ("place", "state", "frame_index", "number")]
    ours = [column for column in run.c if column.name not in (*_OWN, "number", *truths.c.keys())]
    return (
        sa.select(run.c.place, truths.c.place.label("truth_place"), *theirs, *ours)
        .select_from(truths.join(run, on, isouter=outer))
        .subquery()
    )


def _match_ids(engine: Engine, run: Staged, truths: Staged, rules: MatchRules, warnings: list[Note]) -> Relation:
    ours, theirs = run.filled(), truths.filled()
    same = sa.and_(*(ours.c[key] == theirs.c[key] for key in ("example_id", "repeat") if key in theirs.c))
    unknown = sa.select(ours.c.place, ours.c.example_id).where(~sa.exists().where(same))
    if found := engine.first(unknown.order_by(ours.c.place)):
        count = engine.one(sa.select(f.count()).select_from(unknown.subquery()))[0]
        if not rules.drop_unknown or count == run.size - run.empty:
            raise EvalstoreError(
                f"{run.table.at(found.place)}, has the id {quoted(found.example_id)}, which {truths.table.name} lacks "
                f"({count:,} in all). Check that this is the run's truth, and that both spell ids alike. If their "
                f"truth comes later, give {flag('--partial')}."
            )
        text = (
            f"Left out {plural(count, rules.unit)} that {truths.table.name} doesn't judge, "
            f"such as {quoted(found.example_id)}."
        )
        warnings.append(Note("unjudged_queries", text))
    rows = _joined(ours, theirs, same, outer=True)
    return _with_missing_repeats(engine, rows) if "repeat" in ours.c and "repeat" not in theirs.c else rows


def _match_known_ids(run: Staged, truths: Staged) -> Relation:
    """Every row of the run, with its truth where there is one yet."""
    ours, theirs = run.filled(), truths.filled()
    keys = [key for key in ("example_id", "repeat") if key in theirs.c]
    true = [column for column in theirs.c if column.name not in (*_OWN, *keys)]
    own = [column for column in ours.c if column.name not in ("state", "frame_index")]
    joined = ours.outerjoin(theirs, sa.and_(*(ours.c[key] == theirs.c[key] for key in keys)))
    return sa.select(*own, theirs.c.place.label("truth_place"), *true).select_from(joined).subquery()


def _with_missing_repeats(engine: Engine, rows: Relation) -> Relation:
    """An id that the run lacks is unanswered as often as the usual id is answered."""
    sizes = sa.select(f.count(rows.c.place).label("size")).group_by(rows.c.example_id).subquery()
    usual = engine.one(sa.select(f.median(sizes.c.size)).where(sizes.c.size > constant(0)))[0]
    missing = each(f.range(constant(round(usual))), lambda number: f.concat("missing ", number + constant(1)))
    repeat = f.unnest(when(rows.c.place.is_(None), missing, f.list_value(rows.c.repeat))).label("repeat")
    return sa.select(*(column for column in rows.c if column.name != "repeat"), repeat).subquery()


def _match_positions(
    run: Staged, truths: Staged, rules: MatchRules, aligned: Callable[[Relation], Aligned]
) -> Relation:
    if run.shuffle != truths.shuffle:
        shuffled = run if run.shuffle else truths
        if shuffled.table.unordered:
            raise EvalstoreError(f"The rows of {shuffled.table.name} have no order. Give both files an id column.")
        raise EvalstoreError(
            f"{shuffled.table.name} has an index that is out of order, so its rows can't be matched by position. "
            f"Match them by it with {flag('--id', shuffled.index_name)}, which numbers the rows of a file that has "
            "none, or sort them."
        )
    sides = (run, truths)
    sizes = [side.size - side.empty for side in sides]
    if sizes[0] == sizes[1] and (run.empty or truths.empty):
        ours, theirs = (
            sa.select(rows, f.row_number().over(order_by=rows.c.place).label("number")).subquery()
            for rows in (side.filled() for side in sides)
        )
        return _joined(ours, theirs, ours.c.number == theirs.c.number, outer=False)

    # Otherwise an empty row is an example with no answer, unless both files have one there or it trails.
    same = run.rows.c.place == truths.rows.c.place
    if run.empty and truths.empty:
        same &= sa.or_(run.rows.c.state == FILLED, truths.rows.c.state == FILLED)
    rows = _joined(run.rows, truths.rows, same, outer=False)
    shorter = min(side.size for side in sides)
    if any((side.extent if side.empty else side.size) > shorter for side in sides):
        rules.explain_lengths(aligned(rows))
        raise EvalstoreError(
            f"{run.table.name} has {plural(run.size, rules.unit)} and {truths.table.name} has {truths.size:,}. "
            "Without ids they are matched by position, so they must be equally long. Blank lines count."
        )
    return rows


def _check_order(aligned: Aligned, number: int, name: str) -> None:
    """Rows matched by position must agree in a column that tells them apart."""
    ours, theirs = aligned.rows.c[f"likely_id{number}"], aligned.rows.c[f"true_likely_id{number}"]
    if bad := aligned.find(ours != theirs):
        query = sa.select(f.count(theirs.distinct()), f.count(), f.sum(hashed(ours)) == f.sum(hashed(theirs)))
        distinct, size, same_values = aligned.engine.one(query)
        own, true = (quoted(getattr(bad, column.name)) for column in (ours, theirs))
        found = f"has {own} in {quoted(name)}, where the truth has {true}"
        if distinct < size and distinct <= 2:
            return
        if same_values:
            raise EvalstoreError(
                f"{aligned.at(bad)}, {found}, so the rows are in another order. Match them with {flag('--id')}, or "
                "sort them."
            )
        text = f"Rows were matched by position, but {aligned.run.locate(bad.place)} {found}."
        aligned.warnings.append(Note("rows_differ", text))


def _require_ids(run: Staged, truths: Staged, options: IngestOptions) -> None:
    """Refuse files that lack ids and can't be matched by position."""
    if run.has_ids != truths.has_ids:
        has, lacks = (run, truths) if run.has_ids else (truths, run)
        raise EvalstoreError(
            f"{has.table.name} has an id column and {lacks.table.name} has none, so their rows can't be matched "
            f"safely. Give both ids ({flag('--id')} names the column), or neither to match by position."
        )
    if not run.has_ids and options.partial:
        raise EvalstoreError(
            f"{flag('--partial')} matches predictions with their truth by id, and {run.table.name} has no ids. Name "
            f"their column with {flag('--id')}."
        )
    if not run.has_ids and options.spark is not None:
        raise EvalstoreError(
            f"Rows have no order on Spark, so a truth file needs ids. Name their column with {flag('--id')}."
        )


def _is_by_row_number(options: IngestOptions) -> bool:
    return bool(options.id and roles.ROW_NUMBER.fullmatch(roles.plain_name(options.id)) and not options.spark)


def _own_id(given: Input, options: IngestOptions) -> IngestOptions:
    lacks = _is_by_row_number(options) and not roles.lookup(given.table, options.id or "")
    return replace(options, id=None) if lacks else options


def _numbered(engine: Engine, side: Staged, other: Staged) -> Staged:
    """With each row's number as its id: from 0, unless the other file's show that they count from 1."""
    number, rows = sa.try_cast(other.rows.c.example_id, sa.BigInteger), side.filled()
    least, most = engine.one(sa.select(f.min(number), f.max(number)))
    size = side.size - side.empty
    if least != 0 and most != size:
        raise EvalstoreError(
            f"{side.table.name} has no ids, and those of {other.table.name} don't show whether they count its rows "
            "from 0 or from 1. Give both files an id column."
        )
    identity = sa.cast(f.row_number().over(order_by=rows.c.place) - constant(int(least == 0)), sa.String)
    return replace(
        side,
        rows=sa.select(rows, identity.label("example_id")).subquery(),
        has_ids=True,
        size=size,
        empty=0,
        shuffle=None,
    )


def schema_for(options: IngestOptions, *, has_ids: bool, shuffle: str | None = None) -> RunSchema:
    return RunSchema(
        has_rows=options.spark is None,
        has_ids=has_ids,
        weighted=options.weight is not None,
        counted=options.count is not None,
        slices=options.slice,
        kept=options.keep,
        shuffle=shuffle,
        cluster=options.cluster or (options.repeat and (options.id or "id")),
        repeat=options.repeat,
        background=sorted({digit_key(it) for it in options.background}),
        match=options.match,
        relevant_from=options.relevant_from,
        measures=options.measure,
    )


def align(engine: Engine, run: Input, truths: Input | None, options: IngestOptions, rules: MatchRules) -> Aligned:
    run_extra, truth_extra = extra_fields(run.table, truths.table if truths else None, options)
    has_ids = options.id or run.identity or (truths and roles.find(truths.table, roles.ID))
    likely_ids = roles.likely_ids(run.table, truths.table, options) if truths and not has_ids else []
    for number, (own, true) in enumerate(likely_ids):
        run_extra[f"likely_id{number}"], truth_extra[f"true_likely_id{number}"] = trimmed(own.text), trimmed(true.text)
    if options.repeat is not None:
        if not (has_ids or roles.find(run.table, roles.ID)):
            raise EvalstoreError(
                f"{flag('--repeat')} lets an id occur again, but {run.table.name} has no ids. Name them with "
                f"{flag('--id')}."
            )
        run_extra["repeat"] = f.coalesce(trimmed(roles.named(run.table, options.repeat, flag("--repeat")).text), "")
        if truths and (again := roles.lookup(truths.table, options.repeat)):
            truth_extra["repeat"] = f.coalesce(trimmed(again.text), "")
    if numbers := roles.row_numbers(run.table, options):
        run = replace(run, row_numbers=numbers)
        truths = truths and replace(truths, row_numbers=roles.row_numbers(truths.table, options))
    ours = stage(engine, run, run_extra, _own_id(run, options) if truths else options, rules)
    theirs = stage(engine, truths, truth_extra, _own_id(truths, options), rules) if truths else ours
    if ours.has_ids != theirs.has_ids and _is_by_row_number(options):
        ours, theirs = (
            (ours, _numbered(engine, theirs, ours)) if ours.has_ids else (_numbered(engine, ours, theirs), theirs)
        )
    if truths:
        _require_ids(ours, theirs, options)
    schema = schema_for(options, has_ids=ours.has_ids, shuffle=ours.shuffle or run.table.shuffle)
    schema = replace(schema, has_content="content" in run_extra)
    warnings = [*ours.table.warnings, *(theirs.table.warnings if truths else ())]

    def aligned(rows: Relation) -> Aligned:
        return Aligned(engine, rows, ours.table, theirs.table, schema, warnings)

    if truths is None:
        filled = ours.filled()
        rows: Relation = sa.select(filled, filled.c.place.label("truth_place")).subquery()
    elif ours.has_ids:
        rows = _match_known_ids(ours, theirs) if options.partial else _match_ids(engine, ours, theirs, rules, warnings)
    else:
        rows = _match_positions(ours, theirs, rules, aligned)
        for number, (own, _) in enumerate(likely_ids):
            _check_order(aligned(rows), number, own.name)
    return replace(aligned(rows), from_truth=frozenset(truth_extra), gaps=bool(ours.empty or theirs.empty))
