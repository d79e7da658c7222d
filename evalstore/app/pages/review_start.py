"""The reviews that are under way, and starting one."""

import getpass
from collections.abc import Sequence
from contextlib import suppress
from typing import get_args

from starlette.responses import Response

from evalstore.app.visit import Visit, go_to
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Run
from evalstore.review.drafts import QueueKind
from evalstore.review.queues import LONGEST_QUEUE, QueueRequest

_OFFERED, _VOTERS = 30, 6


def _usual_runs(runs: Sequence[Run], kind: str) -> Sequence[Run]:
    """`runs` come newest first. Suspects are voted on by each model once."""
    if kind == "sample":
        return [run for run in runs if run.pending or run.judge][:1]
    scored = [run for run in runs if run.examples]
    return list({run.name: run for run in scored[::-1] if run.test_set == scored[0].test_set}.values())[-_VOTERS:]


def _login() -> str:
    with suppress(KeyError, OSError):
        return getpass.getuser()
    return ""


def reviews(visit: Visit) -> Response:
    picked, drafts = visit.runs(), visit.store.reviews().every()
    name = visit.query.get("test_set") or next((run.truth.name for run in picked if run.truth), None)
    if name is None:
        visit.shows("truth", *[run.experiment for run in picked[:1]], adopt=picked[:1])
        return visit.page("reviews", drafts=drafts, picked=picked, test_sets=visit.ask(visit.store.truth))
    found = visit.test_set(name)
    runs = [run for run in visit.ask(visit.store.find)[::-1] if run.truth and run.truth.name == name]
    picked, disputed = [run for run in picked if run in runs], found.agreement.disputed if found.agreement else 0
    voters = [run for run in picked or runs if run.examples]
    possible = {
        "sample": any(run.pending or run.judge for run in picked or runs),
        "disputed": disputed > 0,
        "suspects": len(voters) > 1 or any(run.has_scores for run in voters),
    }
    possible |= {"chosen": True} if "id" in visit.query else {}
    usual = next((kind for kind, can in possible.items() if can and not (picked and kind == "disputed")), "suspects")
    kind = visit.query["kind"] if visit.query.get("kind") in possible else usual
    chosen = picked or _usual_runs(runs, kind)
    if kind in ("disputed", "chosen"):
        visit.shows("truth", name, output="review.csv")
    else:
        visit.shows(kind, *chosen, output="review.csv")
    return visit.page(
        "review_start",
        found=found,
        kind=kind,
        possible=possible,
        disputed=disputed,
        picked=picked,
        chosen=chosen,
        offered=list({run.id: run for run in [*chosen, *runs[:_OFFERED]]}.values()),
        drafts=[draft for draft in drafts if draft.test_set == name],
        login=_login(),
        longest=LONGEST_QUEUE,
    )


def start(visit: Visit) -> Response:
    form = visit.form
    if "adopt" in form:
        visit.store.truth(form.get("name", ""), adopt=form["adopt"])
        return go_to(visit.here())
    kind: QueueKind | None = next((it for it in get_args(QueueKind) if it == form.get("kind")), None)
    if kind is None:
        raise EvalstoreError("Choose what to review.")
    asked = QueueRequest(
        kind=kind,
        reviewer=form.get("reviewer", ""),
        runs=form.getlist("run") if kind != "disputed" else (),
        test_set=visit.query.get("test_set", ""),
        ids=visit.query.getlist("id"),
        as_rater=form.get("role") == "rater",
        size=form.get("size", ""),
    )
    return go_to(visit.address("/review", id=visit.store.reviews().start(asked).id))
