"""Keeping a job's test set up to date from its truth files."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

from evalstore.batch.config import Job
from evalstore.batch.discovery import match
from evalstore.batch.work import Work
from evalstore.db.session import Session, open_session
from evalstore.ingest import truth
from evalstore.options.ingest import IngestOptions
from evalstore.options.truth import TruthOptions
from evalstore.options.values import texts
from evalstore.readers import roles, sources
from evalstore.testsets import versions
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

# The columns that a job may take from either of its two files.
_IN_EITHER = ("slice", "keep", "weight", "count", "cluster")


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
    return bool(found and found.version)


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


def update_test_set(work: Work, job: Job, path: str) -> None:
    """One file that is a job's whole truth is followed exactly. Any other only adds and corrects."""
    name, file = str(job.options["test_set"]), work.config.folder / path
    options = TruthOptions(replace=_is_one_file(job) and not job.options.get("partial"), note=f"From {path}.")
    with open_session(work.memory_limit) as session:
        keywords = with_own_columns(session, file, job.options, as_truth=True)
        made = truth.update(work.database, session, name, file, keywords, options)
    work.notes += made.notes
    if made.new_version:
        counts = f"{made.added:,} added, {made.changed:,} corrected, {made.retired:,} retired"
        text = f"{path} made version {made.version} of the test set {quoted(name)}: {counts}"
        work.notes.append(Note("truth_updated", f"{text}, {plural(len(made.rescored), 'run')} rescored."))
