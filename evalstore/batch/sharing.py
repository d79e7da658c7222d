"""A batch's first and last steps where it names a remote, with which it needs no disk of its own."""

from collections.abc import Iterator
from contextlib import contextmanager

from evalstore.batch.config import explain
from evalstore.batch.work import Work
from evalstore.errors import EvalstoreError
from evalstore.exchange.results import Transfer
from evalstore.text.notes import Note
from evalstore.text.wording import plural


def _report(work: Work, moved: Transfer, code: str, text: str) -> None:
    work.errors += moved.errors
    work.notes += [note for note in moved.notes if note.code != "no_such_experiment"]
    if moved.runs or moved.truth_versions:
        counts = f"{plural(len(moved.runs), 'run')} and {plural(len(moved.truth_versions), 'truth version')}"
        work.notes.append(Note(code, text.format(counts=counts, remote=moved.remote)))
    work.notes += [
        Note("truth_conflict", f"Example {it.id} of {it.test_set}: {it.column} is {it.kept}, and not {it.overruled}.")
        for it in moved.conflicts[:20]
    ]


@contextmanager
def shared(work: Work, *, dry_run: bool = False) -> Iterator[None]:
    """Pull the jobs' experiments and test sets, and push them afterwards.

    A remote that can't be read stops the batch, where a run would otherwise pass for want of its baseline.
    """
    if work.config.remote is None:
        yield
        return
    from evalstore.exchange.inventory import Scope
    from evalstore.exchange.pull import pull
    from evalstore.exchange.push import push
    from evalstore.exchange.remote import Remote

    jobs, remote = work.config.jobs, Remote(work.config.remote)
    test_sets = {str(job.options["test_set"]) for job in jobs if "test_set" in job.options}
    scope = Scope({job.experiment for job in jobs}, test_sets=test_sets)
    pulled = pull(work.database, remote, scope, dry_run, new=True)
    would = "A batch would first pull {counts} from {remote}, and skip any file that those runs came from."
    _report(work, pulled, "pulled", would if dry_run else "Pulled {counts} from {remote}.")
    yield
    if work.database.exists() and not dry_run:
        try:
            pushed = push(work.database, remote, scope, dry_run=False)
            _report(work, pushed, "pushed", "Pushed {counts} to {remote}.")
        except EvalstoreError as error:
            work.errors.append(f"This batch's results are only in {work.database.path}. {explain(error)}")
