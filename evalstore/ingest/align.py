"""One row per example: read the run and its truth, match them, and refuse what would give a wrong number.

These queries run on DuckDB and on Spark.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import sqlalchemy as sa

from evalstore.db.catalog import Layout
from evalstore.db.session import Row
from evalstore.db.sql import Expr, Relation, constant, double, f, hashed, is_finite, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.ingest import roles
from evalstore.ingest.options import Options
from evalstore.ingest.readers.table import Column, Engine, Table, no_rows
from evalstore.spelling import NUMBER, clean
from evalstore.wording import plural, quoted

_FILLED, _EMPTY, _HEADER = 0, 1, 2
# Columns that both files have, and that the matched rows keep one of.
_OWN = ("place", "example_id", "state", "frame_index")


@dataclass(frozen=True)
class Input:
    """A table, and the fields that a task wants from it. One of the tables must give `truth`."""

    table: Table
    fields: Mapping[str, Expr]
    # The id column, where the task finds it itself.
    identity: Column | None = None


@dataclass(frozen=True)
class Rules:
    unit: str = "example"
    # A row with nothing in it is an example, as when both label sets are empty.
    keep_empty_rows: bool = False
    # An id that the truth lacks is left out with a warning, as trec_eval does with an unjudged query.
    drop_unknown: bool = False
    # Given the rows matched so far, raises a better error than that the files differ in length.
    explain_lengths: Callable[["Aligned"], None] = lambda aligned: None


@dataclass(frozen=True)
class Aligned:
    """`rows` has `position`, `example_id`, `weight`, `copies`, `slice0`..., `kept0`... and the task's fields.

    `place` is a row's number in the run's file, null where the run lacks it; `truth_place` that in the truth's.
    """

    engine: Engine
    rows: Relation
    run: Table
    truths: Table
    layout: Layout
    warnings: list[str] = field(default_factory=list)

    def find(self, condition: Expr, rows: Relation | None = None) -> Row | None:
        """The first row that meets a condition."""
        rows = self.rows if rows is None else rows
        return self.engine.first(sa.select(rows).where(condition).order_by(rows.c.place, rows.c.truth_place))

    def at(self, row: Row, side: str = "prediction") -> str:
        return self.truths.at(row.truth_place) if side == "truth" or row.place is None else self.run.at(row.place)


@dataclass(frozen=True)
class _Staged:
    table: Table
    rows: Relation
    has_ids: bool
    size: int
    empty: int
    # The number of rows down to the last one that holds anything.
    extent: int
    shuffle: str | None

    def filled(self) -> Relation:
        return sa.select(self.rows).where(self.rows.c.state == _FILLED).subquery() if self.empty else self.rows


def _state(table: Table) -> Expr:
    texts, names = [column.text for column in table.columns], [column.name for column in table.columns]
    # Most rows are settled by their first character, without joining their cells.
    empty = when(sa.and_(texts[0] >= "!", texts[0] < "~"), sa.false(), trimmed(f.concat(*texts)).is_(None))
    wordy = len(names) > 1 and not all(NUMBER.fullmatch(clean(name)) for name in names)
    again = sa.and_(*(text == name for text, name in zip(texts, names, strict=True) if name)) if wordy else sa.false()
    return sa.cast(
        sa.case((empty, constant(_EMPTY)), (again, constant(_HEADER)), else_=constant(_FILLED)), sa.SmallInteger
    )


def _shuffle(engine: Engine, rows: Relation) -> str | None:
    """A digest of a frame's index if that is out of order."""
    index = rows.c.frame_index
    number = sa.try_cast(index, sa.Double)
    order = {"order_by": rows.c.place}
    falls = f.coalesce(number < f.lag(number).over(**order), index < f.lag(index).over(**order))
    steps = (
        sa.select(falls.label("falls"), hashed(f.row_number().over(**order), index).label("mark"))
        .where(index.is_not(None))
        .subquery()
    )
    found = engine.one(sa.select(f.bool_or(steps.c.falls), f.sum(steps.c.mark)))
    return f"{int(found[1]) % 2**64:016x}" if found[0] else None


def _stage(engine: Engine, given: Input, extra: Mapping[str, Expr], options: Options, rules: Rules) -> _Staged:
    table, fields = given.table, {**given.fields, **extra}
    identity = given.identity or (None if table.headless else roles.find(table, roles.ID, options.id))
    if identity is not None:
        fields["example_id"] = trimmed(identity.text)
    elif table.index is not None:
        fields["frame_index"] = trimmed(table.index.text)
    if table.sheet:
        fields["state"] = _state(table)
    rows = table.stage(engine, fields)

    state = rows.c.state if table.sheet else constant(_FILLED)
    found = engine.one(
        sa.select(
            f.count(rows.c.place).label("size"),
            f.count(when(state == _EMPTY, constant(1))).label("empty"),
            f.max(when(state == _FILLED, rows.c.place)).label("last"),
            f.min(when(state == _HEADER, rows.c.place)).label("header"),
        )
    )
    if found.header is not None:
        raise EvalstoreError(
            f"{table.at(found.header)}, repeats the header. Remove that line; "
            "files that belong together can be put in a folder and ingested as one run."
        )
    if found.last is None:
        raise no_rows(table.name)
    empty = 0 if rules.keep_empty_rows and identity is None and table.index is None else found.empty
    shuffle = _shuffle(engine, rows) if "frame_index" in fields else None
    staged = _Staged(table, rows, identity is not None, found.size, empty, found.last + 1, shuffle)
    if identity is not None:
        _check_ids(engine, table, staged.filled())
    return staged


def _check_ids(engine: Engine, table: Table, rows: Relation) -> None:
    identity = rows.c.example_id
    if (place := engine.one(sa.select(f.min(rows.c.place)).where(identity.is_(None)))[0]) is not None:
        raise EvalstoreError(f"{table.at(place)}, has an empty id. Give every row one, or remove the id column.")
    if engine.may_repeat(identity):
        first, last = f.min(rows.c.place).label("first"), f.max(rows.c.place).label("last")
        repeats = sa.select(identity, first, last).group_by(identity).having(f.count() > constant(1))
        if found := engine.first(repeats.order_by(last)):
            raise EvalstoreError(
                f"{table.at(found.last)}, repeats the id {quoted(found.example_id)} of {table.locate(found.first)}. "
                "Each example may occur once: remove the repeat, or name another id column with --id."
            )


def _extra_fields(run: Table, truths: Table | None, options: Options) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """Weights, counts, slices and kept columns: from the truth file if it has them, since it has every example."""
    fields: tuple[dict[str, Expr], dict[str, Expr]] = ({}, {})

    def column(name: str, flag: str) -> tuple[dict[str, Expr], Column]:
        found = roles.lookup(truths, name) if truths else None
        return (fields[1], found) if found else (fields[0], roles.named(run, name, flag))

    for key, name, flag in (("weight", options.weight, "--weight"), ("copies", options.count, "--count")):
        if name is not None:
            side, found = column(name, flag)
            side[key] = found.number
            side[f"{key}_text"] = (
                found.text if found.typed_number is None else when(~is_finite(found.number), found.text)
            )
    for index, name in enumerate(options.slice):
        side, found = column(name, "--slice")
        side[f"slice{index}"] = trimmed(found.text)
    for index, name in enumerate(options.keep):
        side, found = column(name, "--keep")
        side[f"kept{index}"] = f.nullif(found.text, "")
    return fields


def _joined(run: Relation, truths: Relation, on: Expr, *, outer: bool) -> Relation:
    theirs = [column for column in truths.c if column.name not in ("place", "state", "frame_index", "number")]
    ours = [column for column in run.c if column.name not in (*_OWN, "number")]
    return (
        sa.select(run.c.place, truths.c.place.label("truth_place"), *theirs, *ours)
        .select_from(truths.join(run, on, isouter=outer))
        .subquery()
    )


def _match_ids(engine: Engine, run: _Staged, truths: _Staged, rules: Rules, warnings: list[str]) -> Relation:
    ours, theirs = run.filled(), truths.filled()
    same = ours.c.example_id == theirs.c.example_id
    unknown = sa.select(ours.c.place, ours.c.example_id).where(~sa.exists().where(same))
    if found := engine.first(unknown.order_by(ours.c.place)):
        count = engine.one(sa.select(f.count()).select_from(unknown.subquery()))[0]
        if not rules.drop_unknown or count == run.size - run.empty:
            raise EvalstoreError(
                f"{run.table.at(found.place)}, has the id {quoted(found.example_id)}, which {truths.table.name} lacks "
                f"({count:,} in all). Check that this is the run's truth file, and that both spell ids alike."
            )
        warnings.append(
            f"Left out {plural(count, rules.unit)} that {truths.table.name} doesn't judge, "
            f"such as {quoted(found.example_id)}."
        )
    return _joined(ours, theirs, same, outer=True)


def _match_positions(run: _Staged, truths: _Staged, rules: Rules, aligned: Callable[[Relation], Aligned]) -> Relation:
    if run.shuffle != truths.shuffle:
        shuffled = run if run.shuffle else truths
        raise EvalstoreError(
            f"{shuffled.table.name} has a data frame's index that is out of order, so its rows can't be matched by "
            "position. Give both files an id column (--id index takes the index), or sort the rows."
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
        same &= sa.or_(run.rows.c.state == _FILLED, truths.rows.c.state == _FILLED)
    rows = _joined(run.rows, truths.rows, same, outer=False)
    shorter = min(side.size for side in sides)
    if any((side.extent if side.empty else side.size) > shorter for side in sides):
        rules.explain_lengths(aligned(rows))
        raise EvalstoreError(
            f"{run.table.name} has {plural(run.size, rules.unit)} and {truths.table.name} has {truths.size:,}. "
            "Without ids they are matched by position, so they must be equally long. Blank lines count."
        )
    return rows


def _check_order(aligned: Aligned, name: str) -> None:
    """Rows matched by position must agree in a column that tells them apart."""
    ours, theirs = aligned.rows.c.witness, aligned.rows.c.true_witness
    if bad := aligned.find(ours != theirs):
        query = sa.select(f.count(theirs.distinct()), f.count(), f.sum(hashed(ours)) == f.sum(hashed(theirs)))
        distinct, size, same_values = aligned.engine.one(query)
        found = f"has {quoted(bad.witness)} in {quoted(name)}, where the truth has {quoted(bad.true_witness)}"
        if same_values and (distinct == size or distinct > 2):
            raise EvalstoreError(
                f"{aligned.at(bad)}, {found}, so the rows are in another order. Match them with --id, or sort them."
            )
        if distinct == size:
            aligned.warnings.append(f"Rows were matched by position, but {aligned.run.locate(bad.place)} {found}.")


def _check_amounts(aligned: Aligned, weighed_in_truth: Mapping[str, Any]) -> None:
    rows = aligned.rows
    for key, what in (("weight", "weight"), ("copies", "count")):
        if key not in rows.c:
            continue
        value, text = rows.c[key], rows.c[f"{key}_text"]
        side = "truth" if key in weighed_in_truth else "prediction"
        # Beyond these bounds, products of four counts leave the range of a double.
        fine = sa.or_(value == constant(0), value.between(constant(1e-50), constant(1e50)))
        if key == "copies":
            fine = sa.and_(value.between(constant(0), constant(1e15)), value == f.round(value))
        if bad := aligned.find(~f.coalesce(fine, sa.false())):
            shown = getattr(bad, f"{key}_text") or getattr(bad, key)
            if bad.place is None and side != "truth":
                raise EvalstoreError(
                    f"{aligned.run.name} lacks the id {quoted(bad.example_id)}, so that example has no {what}. "
                    f"Put the {what} column in the truth file."
                )
            need = (
                "a whole number, 0 or more"
                if key == "copies"
                else "a number that is not negative (1e-50 to 1e50, or 0)"
            )
            raise EvalstoreError(
                f"{aligned.at(bad, side)}, has the {what} {quoted('' if shown is None else shown)}. It must be {need}."
            )
        # 1,000 and 1.000 are a thousand to some, and one to others.
        grouped = sa.and_(text.like("%,___") | text.like("%.___"), f.length(text) <= constant(7), value >= constant(1))
        comma = text.like("%,%")
        kinds = (comma, text.like("%.%"), sa.and_(comma, ~grouped), ~comma)
        commas, points, decimals, others = aligned.engine.one(
            sa.select(*(f.count(when(k, constant(1))) for k in kinds))
        )
        unclear = key == "copies" or (commas and (points or (others and not decimals)))
        if unclear and (bad := aligned.find(grouped)):
            raise EvalstoreError(
                f"{aligned.at(bad, side)}, has the {what} {quoted(getattr(bad, f'{key}_text'))}, which could be a "
                "decimal or thousands. Write numbers without thousands separators."
            )


def _finish(aligned: Aligned, options: Options, rules: Rules, unlabelled: Expr, *, gaps: bool) -> Aligned:
    """Leave out unlabelled and weightless rows, and give the rest their positions."""
    engine, rows, warnings = aligned.engine, aligned.rows, aligned.warnings
    amounts = [rows.c[key] for key in ("weight", "copies") if key in rows.c]
    counts = sa.and_(sa.true(), *(amount > constant(0) for amount in amounts))
    wanted = sa.and_(counts, ~unlabelled)
    found = engine.one(
        sa.select(
            f.count(rows.c.truth_place).label("size"),
            f.count(when(sa.and_(counts, unlabelled), constant(1))).label("unlabelled"),
            f.count(when(wanted, constant(1))).label("wanted"),
        )
    )
    if found.unlabelled and not options.skip_unlabelled:
        first = aligned.find(sa.and_(counts, unlabelled))
        assert first is not None
        raise EvalstoreError(
            f"{aligned.at(first, 'truth')}, has an empty truth ({plural(found.unlabelled, 'such row')} in all). "
            "Fill it in, or leave such rows out with --skip-unlabelled."
        )
    if not found.wanted:
        raise EvalstoreError(f"{aligned.run.name} has no {rules.unit} left with a truth and a weight above 0.")
    if found.unlabelled:
        warnings.append(f"Left out {plural(found.unlabelled, rules.unit)} with no truth.")

    dropping = found.wanted < found.size
    position: Expr = rows.c.truth_place
    if (gaps or dropping) and not aligned.layout.has_ids and aligned.layout.has_rows:
        position = f.row_number().over(order_by=rows.c.truth_place) - constant(1)
    standard = {
        "position": position,
        "example_id": rows.c.get("example_id", sa.cast(sa.null(), sa.String)),
        "weight": rows.c.get("weight", double(sa.null())),
        "copies": sa.cast(rows.c.get("copies", sa.null()), sa.BigInteger),
    }
    standard |= {name: f.coalesce(rows.c[name], "") for name in rows.c.keys() if name.startswith("slice")}  # noqa: SIM118
    rest = [column for column in rows.c if column.name not in (*standard, *_OWN[2:], "weight_text", "copies_text")]
    final = sa.select(*(value.label(name) for name, value in standard.items()), *rest)
    return replace(aligned, rows=(final.where(wanted) if dropping else final).subquery())


def align(engine: Engine, run: Input, truths: Input | None, options: Options, rules: Rules) -> Aligned:
    run_extra, truth_extra = _extra_fields(run.table, truths.table if truths else None, options)
    has_ids = options.id or run.identity or (truths and roles.find(truths.table, roles.ID))
    witnesses = roles.likely_ids(run.table, truths.table, options) if truths and not has_ids else None
    if witnesses:
        run_extra["witness"], truth_extra["true_witness"] = (trimmed(column.text) for column in witnesses)
    ours = _stage(engine, run, run_extra, options, rules)
    theirs = _stage(engine, truths, truth_extra, options, rules) if truths else ours
    layout = Layout(
        has_rows=options.spark is None,
        has_ids=ours.has_ids,
        weighted=options.weight is not None,
        counted=options.count is not None,
        slices=options.slice,
        kept=options.keep,
        shuffle=ours.shuffle,
    )
    warnings = [*ours.table.warnings, *(theirs.table.warnings if truths else ())]

    def aligned(rows: Relation) -> Aligned:
        return Aligned(engine, rows, ours.table, theirs.table, layout, warnings)

    if truths is None:
        filled = ours.filled()
        rows: Relation = sa.select(filled, filled.c.place.label("truth_place")).subquery()
    elif ours.has_ids != theirs.has_ids:
        has, lacks = (ours, theirs) if ours.has_ids else (theirs, ours)
        raise EvalstoreError(
            f"{has.table.name} has an id column and {lacks.table.name} has none, so their rows can't be "
            "matched safely. "
            "Give both ids (--id names the column), or neither to match by position."
        )
    elif ours.has_ids:
        rows = _match_ids(engine, ours, theirs, rules, warnings)
    elif not layout.has_rows:
        raise EvalstoreError("Rows have no order on Spark, so a truth file needs ids. Name their column with --id.")
    else:
        rows = _match_positions(ours, theirs, rules, aligned)
        if witnesses:
            _check_order(aligned(rows), witnesses[0].name)
    _check_amounts(aligned(rows), truth_extra)
    return _finish(
        aligned(rows), options, rules, trimmed(rows.c.truth).is_(None), gaps=bool(ours.empty or theirs.empty)
    )
