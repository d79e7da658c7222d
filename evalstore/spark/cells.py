"""What comes back from a cluster: equal examples, merged into cells that one machine can hold.

Scores and clusters can make nearly every example a cell of its own. They are then coarsened, by as little as it
takes, and the areas under the curves are worked out on the cluster, from the scores as they are.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.columns.staging import Aligned
from evalstore.columns.table import Engine
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, divide, double, f, hashed, raw, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import calibration_bin
from evalstore.metrics.registry import CURVES, PER_CLASS, Terms
from evalstore.tasks import rows as task_rows
from evalstore.tasks.base import with_sums
from evalstore.tasks.rows import ParsedRun, RunInput
from evalstore.tasks.single_label.layout import in_cells
from evalstore.tasks.single_label.task import with_cells
from evalstore.tasks.summaries import SUMS, score_groups, summed
from evalstore.text.notes import Note

MOST_CELLS = 2_000_000
# Every resample draws each cell, so up to this many are kept as they are, and more only if they can't be merged.
FEW_CELLS = 200_000
SUM_TYPES = {"n": "BIGINT", "w": "DOUBLE", "w2": "DOUBLE"}


@dataclass(frozen=True)
class Resolution:
    """How coarse cells are. None keeps every cluster, or every score, apart."""

    # Clusters are dealt at random into this many blocks. A sum over those has the same variance.
    blocks: int | None = None
    # Scores are merged where they differ by under one part in this many, of their distance from 0 and from 1.
    parts: int | None = None

    def cluster(self, cluster: Expr) -> Expr:
        return sa.cast(f.pmod(hashed(cluster), constant(self.blocks)), sa.String) if self.blocks else cluster

    def score(self, score: Expr) -> list[Expr]:
        """What is equal for scores that are merged. They form a range, which no calibration bin's edge cuts."""
        if self.parts is None:
            return [score]
        distances = (score, constant(1) - score)
        steps = (f.floor(f.ln(f.nullif(f.abs(it), constant(0))) * constant(self.parts)) for it in distances)
        tenth = calibration_bin(f.least(f.greatest(score, constant(0)), constant(1)))
        return [*map(f.sign, distances), *steps, tenth]


_RESOLUTIONS = (Resolution(), Resolution(2000), Resolution(2000, 1000), Resolution(2000, 100), Resolution(200, 100))


def fetch(session: Session, engine: Engine, cells: Select, types: Mapping[str, str], what: str) -> sa.TableClause:
    found = engine.rows(cells.limit(MOST_CELLS + 1))
    if len(found) > MOST_CELLS:
        raise EvalstoreError(
            f"{what} has over {MOST_CELLS:,} combinations of truth, prediction and slices, the most that come back "
            "from Spark. Is one of those columns an id or a score? If not, use fewer slices."
        )
    return session.upload(found, **types)


def count_cells(engine: Engine, ways: Sequence[Sequence[Expr]]) -> list[int]:
    """About how many cells each way of grouping gives, from one pass."""
    # Spark's hash passes over nulls, so that (null, 'a') and ('a', null) would be equal.
    marks = (f.xxhash64(*keys, *(key.is_(None) for key in keys)) for keys in ways)
    return list(engine.one(sa.select(*map(f.approx_count_distinct, marks))))


def _score(rows: Relation) -> Expr:
    return f.list_extract(rows.c.scores, constant(1))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Tally:
    """`cells` have the keys, the sums, `mark`, `content`, and `scores` and `cluster` where the run has them."""

    cells: Relation
    # The number of clusters, where the cells name only their blocks.
    clusters: int | None = None
    # As in `Resolution`.
    score_parts: int | None = None

    def completed(self, job: RunInput, aligned: Aligned, tally: Relation, run: ParsedRun) -> ParsedRun:
        """With scores or clusters, the cells that came back are kept, and stand in for the rows."""
        session, found, examples = job.session, self.cells, with_sums(aligned.rows).subquery()
        content = sa.select(f.sum(found.c.content).label("content"))
        schema = replace(
            run.schema,
            source_mark=str(session.one(content)[0]),
            clusters=self.clusters,
        )
        run = replace(run, schema=schema, on_cluster=examples)
        extras = [found.c[name] for name in ("scores", "cluster") if name in found.c]
        if not extras:
            return run
        position = f.row_number().over(order_by=[tally.c.cell, *extras, found.c.mark]) - constant(1)
        columns = [position.label("position"), *extras, *(found.c[name] for name in SUMS)]
        kept = session.stage(in_cells(aligned, found, tally, columns))
        contents = {tables.merged_examples: kept, tables.label_cells: run.cells}
        run = replace(
            run, rows=with_cells(kept, run.cells), contents=contents, digested=[*run.digested, content.subquery()]
        )
        if self.score_parts is None:
            return run
        (code,) = schema.score_codes
        hit = examples.c.truth.in_([spelling for spelling, its in run.labels.codes.items() if its == code])
        areas = areas_of(session, job.engine, examples, hit, task_rows.slice_columns(schema, examples))
        same = sa.and_(run.slices.c.part == areas.c.part, f.coalesce(run.slices.c.value, "") == areas.c.value)
        exact = sa.select(
            run.slices.c.slice_id, areas.c.metric, constant(code).label("code"), areas.c.area.label("value")
        )
        note = Note(
            "merged_scores",
            f"There are too many distinct scores to bring back from Spark, so those within {1 / self.score_parts:.1%} "
            "of each other were merged. ROC AUC and average precision are exact. Other numbers from scores are "
            "approximate.",
        )
        exact = exact.join_from(run.slices, areas, same).where(run.slices.c.counted)
        return replace(run, exact_values=exact.subquery(), warnings=[*run.warnings, note])


def tally(session: Session, engine: Engine, rows: Relation, keys: Sequence[str], mark: Expr, name: str) -> Tally:
    """`mark` is a hash of which example a row is, and `keys` are its columns of text."""
    scored, clustered = "scores" in rows.c, "cluster" in rows.c

    def extras(resolution: Resolution) -> list[Expr]:
        return [
            *([resolution.cluster(rows.c.cluster)] if clustered else ()),
            *(resolution.score(_score(rows)) if scored else ()),
        ]

    texts, resolution, clusters = [rows.c[key] for key in keys], Resolution(), None
    if scored or clustered:
        sizes = dict(
            zip(_RESOLUTIONS, count_cells(engine, [[*texts, *extras(it)] for it in _RESOLUTIONS]), strict=True)
        )
        resolution = next(
            (it for it in _RESOLUTIONS if sizes[it] <= FEW_CELLS), min(_RESOLUTIONS, key=sizes.__getitem__)
        )
    if clustered and resolution.blocks:
        clusters = engine.one(sa.select(f.count(rows.c.cluster.distinct())))[0]
        if clusters <= resolution.blocks:
            resolution, clusters = Resolution(None, resolution.parts), None

    content = hashed(mark, *texts, *(rows.c[it] for it in ("scores", "cluster") if it in rows.c))
    numbered = [value.label(f"extra{number}") for number, value in enumerate(extras(resolution))]
    own = [*texts, *(rows.c[name] for name in SUM_TYPES), mark.label("mark"), content.label("content")]
    each = sa.select(*own, *numbered, *([_score(rows).label("score")] if scored else ())).subquery()
    columns = [*(each.c[key] for key in keys), *summed(each), f.sum(each.c.mark), f.sum(each.c.content)]
    types = dict.fromkeys(keys, "VARCHAR") | SUM_TYPES | {"mark": "HUGEINT", "content": "HUGEINT"}
    if clustered:
        columns.append(each.c.extra0)
        types["cluster"] = "VARCHAR"
    if scored:
        # Merged scores stand at their mean, which rounding must not move out of their range.
        mean = divide(f.sum(each.c.score * each.c.w), f.sum(each.c.w))
        score = f.least(f.greatest(mean, f.min(each.c.score)), f.max(each.c.score))
        columns.append(when(score.is_not(None), f.list_value(score)))
        types["scores"] = "DOUBLE[]"
    cells = sa.select(*columns).group_by(*(each.c[column.name] for column in (*texts, *numbered)))
    return Tally(fetch(session, engine, cells, types, name), clusters, resolution.parts if scored else None)


def areas_of(session: Session, engine: Engine, rows: Relation, hit: Expr, slices: Sequence[Expr]) -> Relation:
    """The `metric` and its value as `area`, for the whole run and each slice, named as in `number_slices`."""
    score = f.coalesce(_score(rows), double(raw("'-inf'"))).label("score")
    places = [(-1, sa.literal("")), *enumerate(slices)]
    parts = (
        sa.select(constant(part).label("part"), value.label("value"), score, hit.label("hit"), rows.c.w)
        for part, value in places
    )
    groups = score_groups(sa.union_all(*parts).subquery(), "part", "value")
    # A running sum over a whole slice would be one machine's work. Each range of scores has its own instead, and
    # begins at the total of the ranges above it.
    steps = Resolution(parts=1000).score(when(groups.c.score > double(raw("'-inf'")), groups.c.score))
    ranged = sa.select(groups, f.list_value(*map(double, steps)).label("range")).subquery()
    keys = [ranged.c.part, ranged.c.value, ranged.c.range]
    sides = {"tp": "pos", "fp": "neg"}
    sums = (f.sum(ranged.c[side]).label(side) for side in sides.values())
    totals = sa.select(*keys, f.max(ranged.c.score).label("top"), *sums).group_by(*keys).subquery()
    above = {"partition_by": [totals.c.part, totals.c.value], "order_by": totals.c.top.desc(), "rows": (None, -1)}
    before = (f.coalesce(f.sum(totals.c[side]).over(**above), constant(0)).label(side) for side in sides.values())
    starts = sa.select(totals.c.part, totals.c.value, totals.c.range, *before).subquery()
    within = {"partition_by": keys, "order_by": ranged.c.score.desc(), "rows": (None, 0)}
    counts = ((starts.c[side] + f.sum(ranged.c[side]).over(**within)).label(name) for name, side in sides.items())
    same = sa.and_(*(starts.c[key.name] == key for key in keys))
    curves = sa.select(ranged, *counts).join_from(ranged, starts, same).subquery()
    values = (PER_CLASS[name].expression(Terms.of(curves)) for name in CURVES)
    found = engine.rows(sa.select(curves.c.part, curves.c.value, *values).group_by(curves.c.part, curves.c.value))
    long = ((part, value, *pair) for part, value, *numbers in found for pair in zip(CURVES, numbers, strict=True))
    return session.upload(long, part="INTEGER", value="VARCHAR", metric="VARCHAR", area="DOUBLE")
