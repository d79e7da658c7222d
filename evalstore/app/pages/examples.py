"""Lists of examples, and one example's history."""

from starlette.responses import Response

from evalstore.app.visit import Visit, go_to
from evalstore.db.catalog import display_names
from evalstore.diagnose.examples import FALSE_KINDS
from evalstore.tasks import TASKS

_ASKED = (
    "baseline",
    "only",
    "where",
    "label",
    "mistake",
    "search",
    "threshold",
    "metric",
    "beta",
    "truth_version",
    "rater",
)


def examples(visit: Visit) -> Response:
    query, paging = visit.query, visit.paging(50)
    if "column" in query:
        where = [*query.getlist("where"), *(f"{query['column']}={value}" for value in query.getlist("value"))]
        return go_to(visit.here(column=None, value=None, where=where))
    run, options = visit.required("run"), visit.options("examples", *_ASKED)
    options |= {"limit": paging.size, "offset": paging.offset or None}
    visit.shows("examples", run, **options)
    found = visit.ask(visit.store.examples, run, **options)
    picked = [*filter(None, [found.baseline]), found.run]
    names = display_names(picked)
    return visit.page(
        "examples",
        found=found,
        picked=picked,
        names=[names[run.id] for run in picked],
        task=TASKS[found.run.task],
        mistakes=[*FALSE_KINDS, *TASKS[found.run.task].mistake_kinds],
        paging=paging,
    )


def example(visit: Visit) -> Response:
    name, paging = visit.required("id"), visit.paging(20)
    options = visit.options("example", "run", "test_set") | {"offset": paging.offset or None}
    visit.shows("example", name, **options)
    found = visit.ask(visit.store.example, name, **options)
    return visit.page("example", found=found, task=TASKS[found.task], paging=paging)
