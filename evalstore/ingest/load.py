"""Prepared runs into the store, all in one transaction."""

import itertools
import json
import logging
import math
import os
import uuid
from collections.abc import Callable, Iterable, Mapping, Sequence, Sized
from dataclasses import replace
from datetime import datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.database import Database
from evalstore.db.info import next_run_id
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.ingest import provenance
from evalstore.ingest.prepare import Prepared, named_sources, prepare
from evalstore.ingest.results import IngestedRun
from evalstore.ingest.supersede import supersede_earlier_readings
from evalstore.interface.results import Rows
from evalstore.readers import sources
from evalstore.readers.databases import is_url
from evalstore.testsets import versions
from evalstore.testsets.examples import TruthRows
from evalstore.testsets.predictions import store_predictions
from evalstore.testsets.rescore import after_new_runs, rescore
from evalstore.testsets.truth_update import create, require_task
from evalstore.testsets.versions import StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.times import now

log = logging.getLogger("evalstore")


def _retried(session: Session, prepared: Prepared, evaluated_at: datetime) -> int | None:
    """The id of the series' last run on the same UTC day, if this one is the same again.

    Of the runs that a table was split into, each is held against the last with its own tags, step and time.
    """
    runs, record, midnight = tables.runs.c, prepared.record, datetime.combine(evaluated_at.date(), time())
    query = (
        sa.select(runs.run_id, runs.signature)
        .where(runs.name == record["name"], runs.experiment == record["experiment"], runs.superseded_at.is_(None))
        .where(runs.evaluated_at >= midnight, runs.evaluated_at < midnight + timedelta(days=1))
    )
    own = json.loads(record["options"])
    if prepared.is_split or "step" in own:
        # Tags can be edited later, unlike the options that a run was ingested with.
        for path in ("$.tag", "$.step"):
            ours, theirs = (sa.func.json_extract(it, path) for it in (record["options"], runs.options))
            query = query.where(theirs.is_not_distinct_from(ours))
        query = query.where(runs.evaluated_at == evaluated_at) if "at_from" in own else query
    last = session.first(query.order_by(runs.evaluated_at.desc(), runs.ingested_at.desc(), runs.run_id.desc()))
    return last.run_id if last and last.signature == record["signature"] else None


def _repeatable_uuid(session: Session, prepared: Prepared, evaluated_at: datetime) -> str:
    """One that any store gives to the same run, unless it has already held that run, and deleted or superseded it."""
    facts = [prepared.record[name] for name in ("experiment", "name", "signature", "examples", "unanswered")]
    held = sa.union_all(sa.select(tables.runs.c.uuid), sa.select(tables.absent_runs.c.uuid)).subquery()
    choices = (json.dumps([*facts, evaluated_at.isoformat(), turn]) for turn in itertools.count())
    uuids = (str(uuid.uuid5(uuid.NAMESPACE_URL, choice)) for choice in choices)
    return next(it for it in uuids if not session.first(sa.select(held).where(held.c.uuid == it)))


def _store(
    session: Session, prepared: Prepared, made: Mapping[str, Any], test_set: StoredTestSet | None, repeatable: bool
) -> tuple[int, bool]:
    """The run's id, and whether it was stored already."""
    ingested_at = catalog.naive(now())
    evaluated_at = catalog.naive(prepared.at) if prepared.at else ingested_at
    run_id = retried = _retried(session, prepared, evaluated_at)
    if run_id is None:
        run_id = next_run_id(session)
        times = {"evaluated_at": evaluated_at, "ingested_at": ingested_at}
        truth = {}
        if test_set is not None:
            truth = {"truth_name": test_set.name} | dict.fromkeys(
                ["truth_version", "first_truth_version"], test_set.version
            )
        if prepared.predictions is not None:
            store_predictions(session, run_id, prepared.predictions.rows, test_set)
        run_uuid = _repeatable_uuid(session, prepared, evaluated_at) if repeatable else str(uuid.uuid4())
        session.insert_row(
            tables.runs,
            run_id=run_id,
            uuid=run_uuid,
            **made,
            **times,
            **truth,
            **prepared.record,
        )
        for table, relation in prepared.contents.items():
            columns = (column for column in relation.c if column.name in table.c)
            session.insert(table, sa.select(sa.literal(run_id).label("run_id"), *columns))
    return run_id, retried is not None


def _read_test_set(database: Database, session: Session, keywords: Mapping[str, Any]) -> TruthRows | None:
    """The test set that the runs name, if it exists. Only a partial run may name one that doesn't."""
    if (name := keywords.get("test_set")) is None:
        return None
    known: list[str] = []
    if database.exists():
        with database.reading(session):
            if found := versions.lookup(session, str(name)):
                require_task(found, keywords.get("task") or found.task, "The run")
                if found.examples or keywords.get("partial"):
                    return TruthRows(session, found, text=not found.has_ids)
                raise EvalstoreError(f"There is no truth in {found} yet. Add it first, or give {flag('--partial')}.")
            known = versions.names(session)
    if keywords.get("partial"):
        return None
    raise versions.unknown(str(name), known, f", and with {flag('--partial')} a run can wait for it")


def _current(session: Session, read: StoredTestSet) -> StoredTestSet:
    """The test set as it is now that the lock is held, which another process may have changed since it was read."""
    found = versions.lookup(session, read.name)
    if found is None and not read.version:
        return create(session, read.name, read.task)
    if found is None or (found.task, found.has_ids) != (read.task, read.has_ids):
        raise EvalstoreError(f"Another process has replaced or deleted {read}, so nothing was stored. Try again.")
    return found


def _size_of(source: Any) -> float:
    """Roughly the bytes in a file, a frame or a column. What can't be told at a glance is taken to be large."""
    if source is None:
        return 0
    if sources.is_path(source):
        return os.path.getsize(source) if os.path.isfile(source) else math.inf  # noqa: PTH113, PTH202
    if isinstance(source, Mapping):
        return sum(map(_size_of, source.values()))
    if isinstance(source, list | tuple):
        return len(source) * (8 if not source or not isinstance(source[0], Sized) else 1 + len(source[0]) * 8)
    return math.prod(source.shape) * 8 if hasattr(source, "shape") else math.inf


def ingest(
    database: Database,
    session: Session,
    given: Sequence[Any],
    keywords: Mapping[str, Any],
    also: Callable[[Session, int], None] = lambda session, run_id: None,
    *,
    repeatable: bool = False,
) -> list[IngestedRun]:
    """`also` is given each run's id inside the transaction that stores it.

    Work that is `repeatable` may be done in several stores, which then hold one run between them and not one each.
    """
    return ingest_together(database, session, [(given, keywords)], also, repeatable=repeatable)


def _prepared(
    session: Session, given: Sequence[Any], keywords: Mapping[str, Any], examples: TruthRows | None
) -> tuple[list[Prepared], TruthRows | None]:
    named, options = named_sources(given, {**keywords, "task": examples.test_set.task} if examples else keywords)
    size = max(_size_of(source) for source, _ in named) + _size_of(options.truth_file)
    session.expect_bytes(math.inf if options.test_set or options.query or options.spark else size)
    if options.test_set is not None and examples is None:
        examples = TruthRows(session, StoredTestSet(options.test_set, options.task))
    truth = None
    if options.truth_file is not None and not options.spark:
        truth = sources.open_source(session, options.truth_file, options, "the truth", as_truth=True)
    return [run for source, name in named for run in prepare(session, source, name, options, truth, examples)], examples


def ingest_together(
    database: Database,
    session: Session,
    requests: Sequence[tuple[Sequence[Any], Mapping[str, Any]]],
    also: Callable[[Session, int], None] = lambda session, run_id: None,
    *,
    repeatable: bool = False,
) -> list[IngestedRun]:
    """As `ingest`, for several sets of sources with options of their own."""
    database.check_writable()
    if len({keywords.get("test_set") for _, keywords in requests}) != 1:
        raise EvalstoreError("Give one run or more, which name the same test set or none.")
    examples, prepared = _read_test_set(database, session, requests[0][1]), list[Prepared]()
    for given, keywords in requests:
        own, examples = _prepared(session, given, keywords, examples)
        prepared += [replace(run, is_split=True) for run in own] if requests[1:] else own
    made = provenance.origin()
    log.info("Storing")
    with database.writing(session, create=True):
        test_set = _current(session, examples.test_set) if examples else None
        stored = [_store(session, run, made, test_set, repeatable) for run in prepared]
        if examples and test_set and test_set.version != examples.test_set.version:
            rescore(session, test_set, [catalog.find_run(session, run_id) for run_id in dict(stored)])
        if test_set and any(run.record["estimated"] for run in prepared):
            after_new_runs(session, test_set.name)
        for run_id, _ in stored:
            also(session, run_id)
        runs = [IngestedRun(**vars(catalog.find_run(session, run_id).run), retry=retry) for run_id, retry in stored]
        is_dated = any(keywords.get("at_from") for _, keywords in requests)
        replaced = supersede_earlier_readings(session, [run.id for run in runs]) if is_dated else []
    for note in replaced:
        log.warning("%s", note, extra={"hint": True, "code": note.code})
    for run in runs:
        for warning in run.warnings:
            log.warning("%s: %s", run.name, warning, extra={"code": warning.code})
    for hint in dict.fromkeys(hint for run in prepared for hint in run.hints):
        log.warning("%s", hint, extra={"hint": True, "code": hint.code})
    return runs


def ingest_sources(
    database: Database, given: Sequence[Any], keywords: Mapping[str, Any]
) -> IngestedRun | Rows[IngestedRun]:
    """One run alone, unless several were asked for or found."""
    with database.session(small=keywords.get("test_set") is None) as session:
        runs = ingest(database, session, given, keywords)
    splits = any(keywords.get(key) for key in ("name_from", "at_from", "step_from", "tag_from"))
    listed = any(isinstance(source, list | tuple) and not is_url(source) for source in given)
    return Rows(runs) if splits or listed or len(runs) > 1 else runs[0]


def ingest_all(database: Database, runs: Iterable[Mapping[str, Any]]) -> Rows[IngestedRun]:
    requests = [
        ([run["source"]] if "source" in run else [], {k: v for k, v in run.items() if k != "source"}) for run in runs
    ]
    with database.session(small=True) as session:
        return Rows(ingest_together(database, session, requests))
