"""Keeping a job's test set up to date from its truth files."""

import shlex
from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.batch.config import Job
from evalstore.batch.discovery import match
from evalstore.batch.work import Work
from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import f
from evalstore.errors import EvalstoreError
from evalstore.interface.values import texts
from evalstore.readers import sources
from evalstore.testsets import truth, versions
from evalstore.testsets.examples import TRUTH, values_of
from evalstore.testsets.options import TruthOptions
from evalstore.testsets.results import TruthUpdate
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

# The columns that a job may take from either of its two files.
_IN_EITHER = ("slice", "keep", "weight", "count", "cluster")
# A truth file is taken to be cut short if it has lost so many examples: this share of all, or just the last ones.
_MANY, _LARGE_SHARE = 10, 0.25


def _is_one_file(job: Job) -> bool:
    return not any(piece in job.options["truth_file"] for piece in ("{name}", "{date}"))


def truth_files(job: Job, folder: Path) -> list[str]:
    """In the order of their names. Labels come late, so a file needs no predictions beside it to be found."""
    if not ("test_set" in job.options and "truth_file" in job.options):
        return []
    if _is_one_file(job):
        return [Path(job.options["truth_file"]).expanduser().as_posix()]
    return list(match(job.options["truth_file"], folder)[0])


def has_truth(session: Session, job: Job) -> bool:
    found = "test_set" in job.options and versions.lookup(session, str(job.options["test_set"]))
    return bool(found and found.examples)


def with_own_columns(session: Session, path: Path, options: Mapping[str, Any], *, as_truth: bool) -> dict[str, Any]:
    """A job's options, less the columns that this file lacks and the other may have."""
    fitted = dict(options)
    if named := [key for key in _IN_EITHER if options.get(key)]:
        table = sources.open_source(session, path, IngestOptions.parse(_one_truth(options)), as_truth=as_truth).table
        for key in named:
            held = [name for name in texts(options[key]) if not table.headless and roles.lookup(table, name)]
            fitted[key] = options[key] if len(held) == len(texts(options[key])) else held or None
    return fitted


def _one_truth(options: Mapping[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in options.items() if key != "test_set" or not options.get("truth_file")}


def lost_too_many(lost: int, had: int) -> bool:
    return 2 * lost > had or lost >= max(_LARGE_SHARE * had, _MANY)


def _only_the_last(session: Session, made: TruthUpdate) -> bool:
    """Whether the examples that a version retired all came after those that it kept."""
    values = tables.truth_values.c
    own = sa.and_(
        values.test_set == made.name, values.version == made.version, values.field == TRUTH, values.depth.is_not(None)
    )
    (first,) = session.one(sa.select(f.min(values.number)).where(own, values.value.is_(None)))
    truths = values_of(versions.find(session, made.name), [TRUTH]).subquery()
    return session.first(sa.select(truths.c.number).where(truths.c.value.is_not(None), truths.c.number > first)) is None


def _refuse_cut_file(path: str, session: Session, made: TruthUpdate) -> None:
    """Nobody watches a batch, and a file that is still being written looks like one that has lost examples."""
    lost, had = made.retired - made.added, made.examples - made.added + made.retired
    if lost > 0 and (lost_too_many(lost, had) or (lost >= _MANY and _only_the_last(session, made))):
        command = shlex.join(["evalstore", "truth", made.name, path, "--replace"])
        raise EvalstoreError(
            f"{path} lacks {made.retired:,} of the {had:,} examples of the test set, as if it were cut short. "
            f"Nothing was retired. If those examples are meant to go, run `{command}`."
        )


def update_test_set(work: Work, job: Job, path: str) -> None:
    """One file that is a job's whole truth is followed exactly. Any other only adds and corrects."""
    name, file = str(job.options["test_set"]), work.config.folder / path
    options = TruthOptions(replace=_is_one_file(job) and not job.options.get("partial"), note=f"From {path}.")
    with work.database.session() as session:
        keywords = with_own_columns(session, file, job.options, as_truth=True)
        made = truth.update(
            work.database, session, name, file, keywords, options, partial(_refuse_cut_file, path), known_as=path
        )
    work.notes += made.notes
    if made.new_version:
        counts = f"{made.added:,} added, {made.changed:,} corrected, {made.retired:,} retired"
        text = f"{path} made version {made.version} of the test set {quoted(name)}: {counts}"
        work.notes.append(Note("truth_updated", f"{text}, {plural(len(made.rescored), 'run')} rescored."))
