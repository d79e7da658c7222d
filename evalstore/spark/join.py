"""Pairing runs that were counted on Spark: their source files are joined there, and only cells come back."""

import json
import logging
from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, f
from evalstore.errors import EvalstoreError
from evalstore.spark import cells, joint
from evalstore.spark.engine import MissingSourceError, SparkEngine, connect
from evalstore.spark.sources import open_both
from evalstore.tasks import TASKS
from evalstore.tasks.examples import count_alike, overlap_of
from evalstore.tasks.rows import ParsedRun, RunInput, parse, slice_columns, with_slice_ids
from evalstore.tasks.summaries import SUMS, summed
from evalstore.text.flags import flag

log = logging.getLogger("evalstore")

Runs = tuple[StoredRun, StoredRun]
_BLOCKS = cells.Resolution(2000)


@dataclass(frozen=True)
class _Source:
    """What the store knows of a run's files, read while it is locked."""

    run: StoredRun
    options: IngestOptions
    classes: Sequence[catalog.Class]
    confusion: set[tuple[int, int | None, int]]

    @classmethod
    def of(cls, session: Session, run: StoredRun, url: str) -> "_Source":
        runs, cells = tables.runs.c, tables.confusion.c
        recorded, truth = session.one(sa.select(runs.options, runs.truth_source).where(runs.run_id == run.id))
        options = IngestOptions.parse(json.loads(recorded) | {"truth_file": truth, "spark": url})
        whole = sa.select(cells.truth, cells.prediction, cells.n).where(cells.slice_id == tables.WHOLE_RUN)
        confusion = {(row[0], row[1], row[2]) for row in session.rows(whole.where(cells.run_id == run.id))}
        return cls(run, options, catalog.classes_of(session, run.id), confusion)

    def read_again(self, session: Session, cluster: SparkEngine) -> ParsedRun:
        run = self.run
        files = " or ".join(str(path) for path in (run.run.source, self.options.truth_file) if path)
        remedy = f"Put back the files as they were, ingest them again as a new run, or leave out {flag('--spark')}."
        log.info("Reading %s", run.run.name)
        try:
            ours, truth = open_both(cluster, run.run.source, self.options)
            job = RunInput(session, cluster, ours.table, truth.table if truth else None, self.options)
            parsed = parse(TASKS[run.run.task], job)
        except MissingSourceError as error:
            raise EvalstoreError(f"{run} can't be paired: {error.location} is gone. {remedy}") from error
        except EvalstoreError as error:
            raise EvalstoreError(
                f"{run} can't be paired: {files} has changed since it was ingested. {remedy} ({error.template})"
            ) from error
        keys = (parsed.cells.c.truth, parsed.cells.c.prediction)
        confusion = {tuple(row) for row in session.rows(sa.select(*keys, f.sum(parsed.cells.c.n)).group_by(*keys))}
        # Runs from before there was a mark have only their counts and their test set to be held to.
        if (
            run.schema.source_mark not in (None, parsed.schema.source_mark)
            or (parsed.test_set, confusion) != (run.run.test_set, self.confusion)
            or [found.label for found in parsed.labels.classes] != [found.label for found in self.classes]
        ):
            raise EvalstoreError(f"{run} can't be paired: {files} has changed since it was ingested. {remedy}")
        return parsed


def _joined(sides: Sequence[ParsedRun]) -> Relation:
    """The examples that both runs have, with each run's columns under names that end in _0 and _1."""
    a, b = rows = [side.on_cluster.alias() for side in sides if side.on_cluster is not None]
    columns = [count_alike(a, b).label("alike"), f.least(a.c.n, b.c.n).label("n"), a.c.w, a.c.w2]
    for number, (side, own) in enumerate(zip(sides, rows, strict=True)):
        names = [name for name in ("truth", "prediction", "scores", "cluster") if name in own.c]
        names += [column.name for column in slice_columns(side.schema, own)]
        columns += [own.c[name].label(f"{name}_{number}") for name in names]
    return sa.select(*columns).join_from(a, b, a.c.example_id == b.c.example_id).subquery()


def _fetch(session: Session, cluster: SparkEngine, rows: Relation, what: str) -> tuple[Relation, int | None]:
    """The joint cells, and the number of clusters where the cells name only their blocks."""
    texts = {name: value for name, value in rows.c.items() if name.startswith(("truth", "prediction", "slice"))}
    scores = {name: value for name, value in rows.c.items() if name.startswith("scores")}
    units: list[dict[str, Expr]] = [{}]
    clusters = None
    if named := [value for name, value in rows.c.items() if name.startswith("cluster")]:
        # As with stored rows, of two ways to cluster the examples the coarser is the safer.
        counts = cluster.one(sa.select(*(f.count(value.distinct()) for value in named)))
        clusters, side = min((count, side) for side, count in enumerate(counts))
        units = [{"cluster": named[side]}, {"cluster": _BLOCKS.cluster(named[side])}]
    # Two runs' scores can't be merged without blurring their difference, so they come back whole or not at all.
    ways = [
        texts | {"alike": rows.c.alike} | unit | kept for kept in ([scores, {}] if scores else [{}]) for unit in units
    ]
    sizes = cells.count_cells(cluster, [list(way.values()) for way in ways]) if len(ways) > 1 else [0]
    number = next((n for n, size in enumerate(sizes) if size <= cells.FEW_CELLS), sizes.index(min(sizes)))
    keys = ways[number]
    each = sa.select(*(value.label(name) for name, value in keys.items()), *(rows.c[name] for name in SUMS)).subquery()
    grouped = [each.c[name] for name in keys]
    types = {name: "BOOLEAN" if name == "alike" else "DOUBLE[]" if name in scores else "VARCHAR" for name in keys}
    query = sa.select(*grouped, *summed(each)).group_by(*grouped)
    is_blocked = bool(named) and keys["cluster"] is units[-1]["cluster"]
    return cells.fetch(session, cluster, query, types | cells.SUM_TYPES, what), clusters if is_blocked else None


def _encoded(session: Session, cells: Relation, side: ParsedRun, number: int) -> Relation:
    """One run's labels and slices in each of the numbered `cells`, as its own codes."""
    suffix = f"_{number}"
    own = (value.label(name.removesuffix(suffix)) for name, value in cells.c.items() if name.endswith(suffix))
    rows, labels = sa.select(cells.c.place, *own).subquery(), side.labels
    codes = ((spelling, code, labels.classes[code].key) for spelling, code in labels.codes.items())
    known = session.upload(codes, spelling="VARCHAR", code="INTEGER", key="VARCHAR")
    true, predicted = known.alias(), known.alias()
    query = (
        sa.select(rows.c.place, true.c.key, true.c.code.label("truth"), predicted.c.code.label("prediction"))
        .select_from(rows)
        .join(true, true.c.spelling == rows.c.truth)
        .outerjoin(predicted, predicted.c.spelling == rows.c.prediction)
    )
    return with_slice_ids(query, side.schema, rows, side.slices).subquery()


def _join(session: Session, cluster: SparkEngine, runs: Runs, sides: Sequence[ParsedRun]) -> joint.Joint:
    log.info("Pairing %s and %s", *(run.run.name for run in runs))
    fetched, clusters = _fetch(session, cluster, _joined(sides), f"The join of {runs[0]} and {runs[1]}")
    cells = session.stage_numbered(sa.select(fetched))
    a, b = (_encoded(session, cells, side, number) for number, side in enumerate(sides))
    both = cells.join(a, a.c.place == cells.c.place).join(b, b.c.place == cells.c.place)
    unchanged = sa.and_(cells.c.alike, a.c.key == b.c.key)
    truths = sa.select(a.c.key.label("before"), b.c.key.label("after"), unchanged.label("unchanged"), cells.c.n)
    overlap = overlap_of(session, session.stage(truths.select_from(both)))
    columns: list[Expr] = [cells.c[name] for name in (*SUMS, "cluster") if name in cells.c]
    for number, own in enumerate((a, b)):
        columns += [own.c[name].label(f"{name}{number}") for name in ("truth", "prediction", "slices")]
        columns += [cells.c[name].label(f"scores{number}") for name in [f"scores_{number}"] if name in cells.c]
    record = asdict(overlap) | {"other_id": runs[0].id, "run_id": runs[1].id, "clusters": clusters}
    record |= {"clustered": "cluster" in cells.c, "scored": "scores_0" in cells.c or "scores_1" in cells.c}
    return joint.Joint(record, session.stage(sa.select(*columns).select_from(both).where(unchanged)))


def _unjoined(session: Session, pairs: Iterable[Runs]) -> list[Runs]:
    """Those of the pairs that a cluster can join and has not, each with its lower id first."""
    ordered = {(min(a.id, b.id), max(a.id, b.id)): (a, b) if a.id < b.id else (b, a) for a, b in pairs if a.id != b.id}
    return [
        runs
        for ids, runs in ordered.items()
        if all(run.schema.has_ids and not run.schema.has_rows for run in runs) and not joint.find(session, *ids)
    ]


def join_sources(database: Database, session: Session, url: str, wanted: Callable[[], Iterable[Runs]]) -> None:
    """See to it that the store has joint cells for the `wanted` pairs. It is not locked while the cluster works."""
    with database.reading(session):
        pairs = _unjoined(session, wanted())
        sources = {run.id: _Source.of(session, run, url) for runs in pairs for run in runs}
    if not pairs:
        return
    with connect(url) as cluster:
        parsed = {number: source.read_again(session, cluster) for number, source in sources.items()}
        joints = [(runs, _join(session, cluster, runs, [parsed[run.id] for run in runs])) for runs in pairs]
    with database.writing(session) if (lasting := database.is_writable()) else database.reading(session):
        if not lasting:
            joint.hide_tables(session)
        # Meanwhile another process may have joined the same runs, or deleted one.
        present = {run_id for (run_id,) in session.rows(sa.select(tables.runs.c.run_id))}
        for runs, found in joints:
            if all(run.id in present for run in runs) and _unjoined(session, [runs]):
                found.store(session)
