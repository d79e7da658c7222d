"""Prepared runs into the store, all in one transaction."""

import json
import logging
import uuid
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime, time, timedelta
from typing import Any

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.database import Database, read_info, write_info
from evalstore.db.session import Session
from evalstore.ingest.prepare import Prepared, gather, git_commit, prepare
from evalstore.readers import sources
from evalstore.results.runs import IngestedRun
from evalstore.text.times import now

log = logging.getLogger("evalstore")


def _retried(session: Session, prepared: Prepared, evaluated_at: datetime) -> int | None:
    """The id of the series' last run on the same UTC day, if this one is the same again.

    Of the runs that a table was split into, each is held against the last with its own tags and time.
    """
    runs, record, midnight = tables.runs.c, prepared.record, datetime.combine(evaluated_at.date(), time())
    query = (
        sa.select(runs.run_id, runs.signature)
        .where(runs.name == record["name"], runs.experiment == record["experiment"], runs.superseded_at.is_(None))
        .where(runs.evaluated_at >= midnight, runs.evaluated_at < midnight + timedelta(days=1))
    )
    if prepared.is_split:
        # Tags can be edited later, unlike the options that a run was ingested with.
        own, given = (json.loads(record["options"]), sa.func.json_extract(runs.options, "$.tag"))
        query = query.where(given.is_not_distinct_from(sa.func.json_extract(record["options"], "$.tag")))
        query = query.where(runs.evaluated_at == evaluated_at) if "at_from" in own else query
    last = session.first(query.order_by(runs.evaluated_at.desc(), runs.run_id.desc()))
    return last.run_id if last and last.signature == record["signature"] else None


def _store(session: Session, prepared: Prepared, commit: str | None) -> IngestedRun:
    ingested_at = catalog.naive(now())
    evaluated_at = catalog.naive(prepared.at) if prepared.at else ingested_at
    run_id = retried = _retried(session, prepared, evaluated_at)
    if run_id is None:
        # Counting on from the last id given out, not the highest one stored, keeps a deleted run's id from returning.
        run_id = int(read_info(session, "last_run_id") or 0) + 1
        write_info(session, "last_run_id", run_id)
        times = {"evaluated_at": evaluated_at, "ingested_at": ingested_at}
        session.insert_row(
            tables.runs, run_id=run_id, uuid=str(uuid.uuid4()), git_commit=commit, **times, **prepared.record
        )
        for table, relation in prepared.contents.items():
            columns = (column for column in relation.c if column.name in table.c)
            session.insert(table, sa.select(sa.literal(run_id).label("run_id"), *columns))
    return IngestedRun(**vars(catalog.find_run(session, run_id).run), retry=retried is not None)


def ingest(
    database: Database,
    session: Session,
    given: Sequence[Any],
    keywords: Mapping[str, Any],
    also: Callable[[Session, int], None] = lambda session, run_id: None,
) -> list[IngestedRun]:
    """`also` is given each run's id inside the transaction that stores it."""
    named, options = gather(given, keywords)
    database.check_writable()
    truth = None
    if options.truth_file is not None and not options.spark:
        truth = sources.open_source(session, options.truth_file, options, "the truth", as_truth=True)
    prepared = [run for source, name in named for run in prepare(session, source, name, options, truth)]
    commit = git_commit()
    log.info("Storing")
    with database.writing(session, create=True):
        runs = [_store(session, run, commit) for run in prepared]
        for run in runs:
            also(session, run.id)
    for run in runs:
        for warning in run.warnings:
            log.warning("%s: %s", run.name, warning, extra={"code": warning.code})
    for hint in dict.fromkeys(hint for run in prepared for hint in run.hints):
        log.warning("%s", hint, extra={"hint": True, "code": hint.code})
    return runs
