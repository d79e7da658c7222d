"""What every task's layout ends with: slices numbered, rows in the store's columns, and the test set's fingerprint."""

import hashlib
from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.db.catalog import Layout
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, hashed, integers
from evalstore.db.tables import WHOLE_RUN, item_examples
from evalstore.ingest import limits
from evalstore.ingest.labels import Labels
from evalstore.ingest.options import Options
from evalstore.ingest.readers.table import Engine, Table
from evalstore.ingest.staging import Aligned
from evalstore.metrics.registry import Feature
from evalstore.tasks.base import with_sums
from evalstore.tasks.summaries import summed


@dataclass(frozen=True)
class Job:
    """One run to be read. `engine` is the session, unless the rows are on a cluster."""

    session: Session
    engine: Engine
    run: Table
    truths: Table | None
    options: Options


@dataclass(frozen=True)
class Shaped:
    # As in a `Subject`. Where the rows stay on a cluster, the cells stand in for them.
    rows: Relation
    cells: Relation
    # What goes into the task's own tables.
    contents: Mapping[sa.Table, Relation]
    # What a digest of the run has to cover, where there is no file to take one of.
    digested: Sequence[Relation]
    slices: Relation
    labels: Labels
    layout: Layout
    features: Collection[Feature]
    unanswered: int
    test_set: str
    warnings: Sequence[str]
    hints: Sequence[str] = ()


def slice_columns(layout: Layout, rows: Relation) -> list[Expr]:
    return [rows.c[f"slice{index}"] for index in range(len(layout.slices))]


def number_slices(session: Session, layout: Layout, cells: Relation) -> Relation:
    """The run's `slices` table, from rows or cells with sums. `part` is the slice column's number."""
    nothing = sa.cast(sa.null(), sa.String)
    parts = [sa.select(constant(-1).label("part"), nothing.label("name"), nothing.label("value"), *summed(cells))]
    for index, (name, value) in enumerate(zip(layout.slices, slice_columns(layout, cells), strict=True)):
        parts.append(sa.select(constant(index), sa.literal(name), value, *summed(cells)).group_by(value))
    found = sa.union_all(*parts).subquery()
    by_size = [found.c.n.desc(), found.c.value]
    number = f.row_number().over(order_by=[found.c.part, *by_size]) + constant(WHOLE_RUN - 1)
    counted = f.row_number().over(partition_by=found.c.part, order_by=by_size) <= constant(limits.SLICE_VALUES)
    return session.stage(sa.select(found, sa.cast(number, sa.Integer).label("slice_id"), counted.label("counted")))


def with_slice_ids(query: Select, layout: Layout, rows: Relation, slices: Relation) -> Select:
    """Add `slices` to a query over `rows`."""
    ids = []
    for index, value in enumerate(slice_columns(layout, rows)):
        known = sa.select(slices.c.value, slices.c.slice_id).where(slices.c.part == constant(index)).subquery()
        query = query.join(known, known.c.value == value)
        ids.append(known.c.slice_id)
    return query.add_columns((f.list_value(*ids) if ids else sa.cast(sa.null(), sa.ARRAY(sa.Integer))).label("slices"))


def common_columns(layout: Layout, rows: Relation) -> list[Expr]:
    columns: list[Expr] = [
        rows.c[name] for name in ("position", "example_id", "weight", "copies", "scores") if name in rows.c
    ]
    if layout.kept:
        columns.append(f.list_value(*(rows.c[f"kept{index}"] for index in range(len(layout.kept)))).label("kept"))
    return columns


def example_mark(layout: Layout, rows: Relation, *truth: Expr) -> Expr:
    """A hash of which example a row is and how much it counts. Their sum doesn't depend on the order of the rows."""
    parts = [rows.c.example_id] if layout.has_ids else [rows.c.position] if layout.has_rows else [constant(0)]
    parts += [rows.c.weight] if layout.weighted else []
    parts += [rows.c.copies] if layout.counted else []
    return hashed(*parts, *truth)


def fingerprint(engine: Engine, marks: Iterable[tuple[str, int]]) -> str:
    """`method-content`, from sums of example marks by truth. Only those of one method can be compared."""
    sums: Counter[str] = Counter()
    for truth, mark in marks:
        sums[truth] += int(mark)
    probe = engine.one(sa.select(hashed(sa.literal("a probe of the hash function"), constant(1), constant(0.5))))[0]
    return f"{int(probe) % 2**16:04x}-{hashlib.sha256(repr(sorted(sums.items())).encode()).hexdigest()[:20]}"


def shape_items(
    session: Session,
    aligned: Aligned,
    labels: Labels,
    parts: Sequence[Relation],
    columns: Mapping[str, Expr],
    features: Collection[Feature] = (),
) -> Shaped:
    """For tasks with several items in an example. `parts` have a row or none for each position, and give `columns`."""
    rows, layout = aligned.rows, aligned.layout
    slices = number_slices(session, layout, with_sums(rows).subquery())
    lists = {name: f.coalesce(columns[name], integers([])) for name in ("hits", "extras", "misses")}
    query = sa.select(
        *common_columns(layout, rows), *(value.label(name) for name, value in {**columns, **lists}.items())
    )
    query = query.select_from(rows)
    for part in parts:
        query = query.outerjoin(part, part.c.position == rows.c.position)
    stored = session.stage(with_slice_ids(query, layout, rows, slices).order_by(rows.c.position))
    unanswered = f.sum(f.coalesce(stored.c.copies, constant(1))).filter(stored.c.prediction.is_(None))
    found = session.one(sa.select(f.sum(example_mark(layout, stored, stored.c.truth)), unanswered))
    test_set = fingerprint(session, [("", found[0])])
    warnings = [*aligned.warnings, *labels.warnings]
    summable, contents = with_sums(stored).subquery(), {item_examples: stored}
    return Shaped(
        summable, summable, contents, [stored], slices, labels, layout, features, int(found[1] or 0), test_set, warnings
    )
