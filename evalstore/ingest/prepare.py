"""Read, check and summarise runs in a scratch database, before the store is opened or locked."""

import hashlib
import json
import logging
from collections.abc import Mapping, Sequence
from contextlib import ExitStack
from dataclasses import dataclass, replace
from datetime import datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns.label_checks import refuse_misreadings
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Engine
from evalstore.db.session import Session
from evalstore.db.sql import Relation, f, hashed
from evalstore.errors import EvalstoreError
from evalstore.ingest import predictions, stated
from evalstore.ingest.split import RunTable, split
from evalstore.interface.values import flat
from evalstore.readers import inline, sources
from evalstore.readers.databases import is_url
from evalstore.readers.formats.memory import is_frame
from evalstore.tasks import TASKS
from evalstore.tasks.options import checked_options
from evalstore.tasks.rows import ParsedRun, RunInput, parse
from evalstore.testsets.examples import TruthRows
from evalstore.testsets.outcome import outcome_of
from evalstore.testsets.predictions import Predictions
from evalstore.text.flags import flag
from evalstore.text.notes import Note

log = logging.getLogger("evalstore")


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to be stored: its row in `runs`, and what goes into each other table."""

    record: Mapping[str, Any]
    contents: Mapping[sa.Table, Relation]
    hints: Sequence[Note]
    at: datetime | None = None
    # Whether it is one of several runs that a table was split into.
    is_split: bool = False
    # Those of a run on a test set, or of a partial one.
    predictions: Predictions | None = None


def named_sources(given: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[tuple[Any, str]], IngestOptions]:
    """Each source with its run's name, and the options. Lists and arrays among the options make one source."""
    found = [url for source in given for url in ([source] if is_url(source) else flat([source]))]
    if not given:
        columns, keywords = inline.as_table(keywords)
        found = [columns] if columns else []
    if any(
        isinstance(source, Mapping) and isinstance(next(iter(source.values()), ()), str | int | float)
        for source in found
    ):
        raise EvalstoreError("A record is no run. Make a data frame of the records, or give a dict of lists.")
    if not found:
        raise EvalstoreError("There is nothing to ingest. Give files, a data frame, or truth= and prediction=.")
    options = checked_options(keywords)
    if name := options.name or options.name_from:
        return [(source, name) for source in found], options
    if any(is_frame(source) or is_url(source) or source == sources.STANDARD_INPUT for source in found):
        raise EvalstoreError(f"A run that comes from no file needs a name: give {flag('--name')}.")
    names = sources.run_names([Path(source if sources.is_path(source) else "-") for source in found])
    return list(zip(found, names, strict=True)), options


def _content_digest(session: Session, parsed: ParsedRun) -> str:
    """Stands in for a file's digest where a run came from memory or stays on a cluster."""
    parts = [*(list(relation.c) for relation in parsed.digested), [parsed.slices.c.slice_id, parsed.slices.c.value]]
    sums = [session.one(sa.select(f.sum(hashed(*part))))[0] for part in parts]
    return hashlib.sha256(repr([sums, list(parsed.labels.classes), parsed.test_set]).encode()).hexdigest()


def prepare(
    session: Session,
    source: Any,
    name: str,
    options: IngestOptions,
    truth: sources.Opened | None,
    examples: TruthRows | None,
) -> list[Prepared]:
    """The runs that one source holds."""
    log.info("Reading %s", name)
    with ExitStack() as stack:
        engine: Engine = session
        if options.spark:
            from evalstore.spark.sources import open_on_spark

            engine, run, truth = stack.enter_context(open_on_spark(source, options))
        else:
            options = truth.table.options(options) if truth else options
            truths = predictions.truth_table(examples) if examples else truth.table if truth else None
            run = sources.open_source(session, source, options, truths=truths)
            options = run.table.options(options)
        parts = split(session, name, run.table, truth.table if truth else None, options)
        return [_prepare_part(session, engine, part, run, truth, examples) for part in parts]


def _prepare_part(
    session: Session,
    engine: Engine,
    part: RunTable,
    run: sources.Opened,
    truth: sources.Opened | None,
    examples: TruthRows | None,
) -> Prepared:
    name, options = part.name, part.options
    task, job = TASKS[options.task], RunInput(session, engine, part.run, part.truths, options)
    apart = None
    if examples is not None:
        parsed, apart = predictions.on_test_set(task, job, examples)
    elif options.partial and not options.spark:
        parsed, apart = predictions.with_own_truth(task, job)
    else:
        parsed = parse(task, job)
    if task.has_confusion:
        parsed = replace(parsed, warnings=[*parsed.warnings, *stated.differences(job, parsed)])
    refuse_misreadings(part.run.name, parsed.warnings, insist=options.insist)
    log.info("Counting %s", name)
    outcome = outcome_of(session, task, parsed)
    contents = {**outcome.summaries, **({} if examples else parsed.contents)}

    digest, truth_digest = run.digest, truth and truth.digest
    if part.is_split:
        # The files may have grown by other runs, and this one is then still the same.
        digest = truth_digest = None
    if digest is None or (truth is not None and truth_digest is None):
        digest = "".join([apart.digest(session) if apart else "", "" if examples else _content_digest(session, parsed)])
    recorded = json.dumps(options.recorded(), sort_keys=True)
    # Another query that gives the same rows gives the same run.
    settings = json.dumps(replace(options, query=None).recorded(), sort_keys=True)
    record = {
        "name": name,
        "experiment": options.experiment,
        "task": task.name,
        "source": run.path,
        "truth_source": truth.path if truth else None,
        "digest": digest,
        "signature": hashlib.sha256(repr([digest, truth_digest, settings]).encode()).hexdigest(),
        "tags": json.dumps(options.tag),
        "options": recorded,
        "prediction_layout": apart.layout.to_json() if apart else None,
        **outcome.record,
    }
    return Prepared(record, contents, parsed.hints, options.at, part.is_split, apart)
