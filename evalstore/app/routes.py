"""Which function answers each address. A form is posted to the address of its own page."""

import asyncio
import secrets
import time
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import PurePath

from starlette.applications import Starlette
from starlette.datastructures import QueryParams
from starlette.requests import Request
from starlette.responses import FileResponse, JSONResponse, Response
from starlette.routing import Route

from evalstore.app.jobs import PageJob
from evalstore.app.media import type_of
from evalstore.app.pages import examples, home, report, review, review_start, runs, test_sets
from evalstore.app.visit import Site, Visit, go_to
from evalstore.errors import EvalstoreError

View = Callable[[Visit], Response]

# For each path, what shows its page and what takes its forms.
_PAGES: dict[str, tuple[View, View | None]] = {
    "/": (home.home, None),
    "/monitoring": (home.monitoring, home.accept),
    "/history": (home.history, None),
    "/runs": (runs.runs, runs.tag),
    "/runs.csv": (runs.download, None),
    "/report": (report.report, runs.tag),
    "/threshold": (report.threshold, None),
    "/examples": (examples.examples, None),
    "/example": (examples.example, None),
    "/reviews": (review_start.reviews, review_start.start),
    "/review": (review.review, review.act),
    "/review/summary": (review.summary, review.finish),
    "/test-sets": (test_sets.test_sets, None),
    "/test-set": (test_sets.test_set, None),
    "/test-set/version": (test_sets.version, None),
}
# A browser is shown the progress of whatever takes longer than this.
_PATIENCE = 1.5


def _work(visit: Visit, show: View, change: View | None) -> Response:
    try:
        try:
            if change is not None:
                return change(visit)
        except EvalstoreError as error:
            visit.problem = error.with_flags
        return show(visit)
    except EvalstoreError as error:
        return visit.page("error", 400, message=error.with_flags)
    except Exception as error:
        traceback.print_exc()
        return visit.page("error", 500, message=f"This is a fault in evalstore: {type(error).__name__}: {error}")


async def _is_done(job: PageJob, seconds: float | None) -> bool:
    done, _ = await asyncio.wait([asyncio.wrap_future(job.outcome)], timeout=seconds)
    return bool(done)


async def _outcome(visit: Visit, request: Request, key: str, job: PageJob) -> Response:
    """A program simply waits."""
    if await _is_done(job, _PATIENCE if "text/html" in request.headers.get("accept", "") else None):
        visit.site.jobs.forget(key)
        return job.outcome.result()
    if request.method == "POST":
        return go_to(visit.address("/work", job=key))
    return visit.page("working", 202, key=key, stage=job.stage)


def _visit(site: Site, request: Request, body: bytes = b"") -> Visit:
    return Visit(site, request.url.path, request.query_params, QueryParams(body))


async def _page(site: Site, show: View, change: View | None, request: Request) -> Response:
    visit, is_change = _visit(site, request, await request.body()), request.method == "POST"
    key = secrets.token_hex() if is_change else f"{visit.path}?{visit.query}"
    work = partial(_work, visit, show, change if is_change else None)
    job = site.jobs.find(key) or site.jobs.start(key, work, is_change=is_change)
    return await _outcome(visit, request, key, job)


async def _slow_change(site: Site, request: Request) -> Response:
    job = site.jobs.find(key := request.query_params.get("job", ""))
    return go_to("/") if job is None else await _outcome(_visit(site, request), request, key, job)


async def _progress(site: Site, request: Request) -> Response:
    job = site.jobs.find(request.query_params.get("job", ""))
    if job is None or await _is_done(job, 1):
        return JSONResponse({"done": True})
    return JSONResponse({"done": False, "stage": job.stage, "seconds": round(time.monotonic() - job.started)})


def _media(site: Site, request: Request) -> Response:
    if (file := site.media.file(path := request.query_params.get("path", ""))) is None:
        return _not_found(site, request)
    return FileResponse(file, media_type=type_of(PurePath(path)), headers={"Cache-Control": "private, no-cache"})


def _not_found(site: Site, request: Request, *_: object) -> Response:
    return _visit(site, request).page("error", 404, message="There is nothing at this address.")


def application(site: Site) -> Starlette:
    routes = [
        Route(path, partial(_page, site, show, change), methods=["GET", "POST"] if change else ["GET"])
        for path, (show, change) in _PAGES.items()
    ]
    others = {"/work": _slow_change, "/progress": _progress, "/media": _media}
    routes += [Route(path, partial(answer, site)) for path, answer in others.items()]
    return Starlette(routes=routes, exception_handlers={404: partial(_not_found, site)})
