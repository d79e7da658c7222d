"""Read, check and summarise runs in a scratch database, before the store is opened or locked."""

import hashlib
import json
import logging
import subprocess
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.arguments import flat
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation, f, hashed
from evalstore.errors import EvalstoreError
from evalstore.ingest import inline, limits, sources
from evalstore.ingest.layouts import LAYOUTS
from evalstore.ingest.options import Options
from evalstore.ingest.readers.memory import is_frame
from evalstore.ingest.readers.table import Engine
from evalstore.ingest.shaping import Job, Shaped
from evalstore.ingest.summarise import summarise
from evalstore.tasks import TASKS
from evalstore.tasks.base import Subject
from evalstore.wording import plural, quoted

log = logging.getLogger("evalstore")


@dataclass(frozen=True)
class Prepared:
    """A run that is ready to be stored: its row in `runs`, and what goes into each other table."""

    record: Mapping[str, Any]
    contents: Mapping[sa.Table, Relation]
    hints: Sequence[str]


def gather(given: Sequence[Any], keywords: Mapping[str, Any]) -> tuple[list[tuple[Any, str]], Options]:
    """Each source with its run's name, and the options. Lists and arrays among the options make one source."""
    found = flat(given)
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
    options = Options.parse(keywords)
    if options.name is not None:
        return [(source, options.name) for source in found], options
    if any(is_frame(source) or source == sources.STANDARD_INPUT for source in found):
        raise EvalstoreError("A run that comes from no file needs a name: give --name, or name= in Python.")
    names = sources.run_names([Path(source if sources.is_path(source) else "-") for source in found])
    return list(zip(found, names, strict=True)), options


def git_commit() -> str | None:
    with suppress(OSError, subprocess.SubprocessError):
        command = ["git", "rev-parse", "--verify", "--quiet", "HEAD"]
        done = subprocess.run(command, capture_output=True, text=True, timeout=5, check=True, stdin=subprocess.DEVNULL)
        return done.stdout.strip()
    return None


def _content_digest(session: Session, shaped: Shaped) -> str:
    """Stands in for a file's digest where a run came from memory or stays on a cluster."""
    parts = [*(list(relation.c) for relation in shaped.digested), [shaped.slices.c.slice_id, shaped.slices.c.value]]
    sums = [session.one(sa.select(f.sum(hashed(*part))))[0] for part in parts]
    return hashlib.sha256(repr([sums, list(shaped.labels.classes), shaped.test_set]).encode()).hexdigest()


def _warnings(session: Session, shaped: Shaped, unit: str, examples: int) -> list[str]:
    warnings = list(shaped.warnings)
    if shaped.unanswered:
        warnings.append(
            f"{shaped.unanswered:,} of {plural(examples, unit)} {'is' if shaped.unanswered == 1 else 'are'} unanswered "
            "(an empty prediction, or an id that the run lacks). What they truly hold counts as missed."
        )
    slices = shaped.slices
    capped = sa.select(slices.c.name, f.count()).group_by(slices.c.name).having(~f.bool_and(slices.c.counted))
    for name, values in session.rows(capped.order_by(slices.c.name)) if shaped.layout.slices else ():
        warnings.append(
            f"The slice column {quoted(name)} has {values:,} values. Only the {limits.SLICE_VALUES} "
            "largest get metrics."
        )
    return warnings


def prepare(session: Session, source: Any, name: str, options: Options, truth: sources.Opened | None) -> Prepared:
    log.info("Reading %s", name)
    with ExitStack() as stack:
        engine: Engine = session
        if options.spark:
            from evalstore.ingest.cluster import open_cluster

            engine, run, truth = stack.enter_context(open_cluster(source, options))
        else:
            run = sources.open_source(session, source, options)
        shaped = LAYOUTS[options.task](Job(session, engine, run.table, truth.table if truth else None, options))

    log.info("Counting %s", name)
    task = TASKS[options.task]
    features = frozenset({*task.features, *shaped.features})
    subject = Subject(task, features, shaped.layout, shaped.labels.classes, shaped.rows, shaped.cells)
    contents = {**summarise(session, subject, shaped.slices), **shaped.contents}

    digest = run.digest
    if digest is None or (truth is not None and truth.digest is None):
        digest = _content_digest(session, shaped)
    recorded = json.dumps(options.recorded(), sort_keys=True)
    slices = shaped.slices
    examples = int(session.one(sa.select(slices.c.n).where(slices.c.slice_id == tables.WHOLE_RUN)).n)
    positive = shaped.labels.positive
    record = {
        "name": name,
        "experiment": options.experiment,
        "task": task.name,
        "examples": examples,
        "unanswered": shaped.unanswered,
        "positive": positive.label if positive else None,
        "source": run.path,
        "truth_source": truth.path if truth else None,
        "digest": digest,
        "signature": hashlib.sha256(repr([digest, truth and truth.digest, recorded]).encode()).hexdigest(),
        "test_set": shaped.test_set,
        "features": sorted(map(str, features)),
        "warnings": _warnings(session, shaped, task.unit, examples),
        "tags": json.dumps(options.tag),
        "options": recorded,
        "layout": json.dumps(vars(shaped.layout)),
    }
    return Prepared(record, contents, shaped.hints)
