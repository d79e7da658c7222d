"""Test sets: their versions, what each changed, and their raters."""

from collections.abc import Sequence

from starlette.responses import Response

from evalstore.app.visit import Visit
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Run
from evalstore.reports.content import limits
from evalstore.reports.results import Report
from evalstore.tasks import TASKS
from evalstore.testsets.results import VersionChanges


def test_sets(visit: Visit) -> Response:
    visit.shows("truth")
    return visit.page("test_sets", found=visit.ask(visit.store.truth))


def test_set(visit: Visit) -> Response:
    visit.shows("truth", name := visit.required("name"))
    found = visit.test_set(name)
    runs = [run for run in visit.ask(visit.store.find) if run.truth and run.truth.name == name]
    return visit.page(
        "test_set",
        found=found,
        experiments=sorted({run.experiment for run in runs}),
        unit=TASKS[found.task].unit,
        paging=visit.paging(25),
        limits=limits,
    )


def _runs_that_moved(visit: Visit, changes: VersionChanges) -> Sequence[Run]:
    """The newest run of each name that has the first example which was changed."""
    if not changes.changes:
        return []
    answers = visit.ask(visit.store.example, changes.changes[0].id, test_set=changes.name).answers
    newest = {it.run.name: it.run for it in answers[::-1] if it.run.experiment == answers[0].run.experiment}
    return list(newest.values())[-limits.ALL_PAIRS_UP_TO :]


def _report_at(visit: Visit, runs: Sequence[Run], version: int) -> Report | None:
    """None where the runs had no label then."""
    try:
        found = visit.ask(visit.store.report, *runs, truth_version=version)
    except EvalstoreError:
        return None
    visit.shows("report", *runs, truth_version=version)
    return found


def version(visit: Visit) -> Response:
    name, number = visit.required("name"), visit.required("version")
    visit.shows("truth", name, changes=number)
    changes: VersionChanges = visit.ask(visit.store.truth, name, changes=number)  # type: ignore[assignment]
    runs, made = visit.runs() or _runs_that_moved(visit, changes), changes.version.version
    before, after = (_report_at(visit, runs, it) if runs and it else None for it in (made - 1, made))
    draft = next((it for it in visit.store.reviews().every() if it.id == visit.query.get("review")), None)
    return visit.page(
        "version", found=changes, runs=runs, before=before, after=after, draft=draft, paging=visit.paging(50)
    )
