"""Working through a review's queue, and saving it."""

import json
from urllib.parse import unquote

from starlette.responses import Response

from evalstore.app import editors
from evalstore.app.visit import Visit, go_to
from evalstore.interface.values import whole
from evalstore.review.content import ReviewContent
from evalstore.review.drafts import Draft
from evalstore.review.saving import conflicts, is_same


def _opened(visit: Visit) -> tuple[Draft, ReviewContent]:
    reviews = visit.store.reviews()
    draft = reviews.draft(visit.required("id"))
    content = visit.kept(repr([draft.id, len(draft.items)]), lambda: reviews.content(draft))
    if draft.kind in ("disputed", "chosen"):
        visit.shows("truth", draft.test_set, output="review.csv")
    else:
        size = len(draft.items) if draft.is_blind else None
        visit.shows(draft.kind, *content.runs, size=size, output="review.csv")
    return draft, content


def _revision(visit: Visit) -> int:
    return whole(visit.form.get("revision"), "The revision", 0)


def _next_unlabelled(visit: Visit, draft: Draft, after: int = -1) -> str:
    """Past the last one comes the summary, which says how many were skipped."""
    item = next((item for item in draft.items[after + 1 :] if item.label is None), None)
    return visit.address("/review", id=draft.id, at=item.id) if item else visit.address("/review/summary", id=draft.id)


def review(visit: Visit) -> Response:
    draft, content = _opened(visit)
    place = next((n for n, item in enumerate(draft.items) if item.id == visit.query.get("at")), None)
    if place is None:
        return (
            visit.page("error", 400, message=visit.problem) if visit.problem else go_to(_next_unlabelled(visit, draft))
        )
    item, task = draft.items[place], content.task
    example = content.examples[item.id]
    start = item.label or example.start
    return visit.page(
        "review",
        draft=draft,
        content=content,
        task=task,
        place=place,
        item=item,
        example=example,
        start=start,
        parsed=json.loads(start) if start and task.edited_as in ("labels", "grades") else {},
        edited_spans=editors.spans_to_edit(example, start) if task.edited_as == "spans" else [],
        words=editors.words_of(content, example, [start, item.suggested]),
        keys=editors.keys_of(content.classes),
        has_buttons=len(content.classes) <= editors.MOST_BUTTONS,
    )


def act(visit: Visit) -> Response:
    reviews, form = visit.store.reviews(), visit.form
    if "undo" in form:
        example = reviews.undo(name := visit.required("id"), _revision(visit))
        return go_to(visit.address("/review", id=name, at=example))
    (draft, content), example = _opened(visit), visit.required("at")
    label = editors.label_in(form, content, content.examples[draft.item(example).id])
    draft = reviews.label(draft.id, example, label, was=unquote(form.get("was", "")) or None)
    return go_to(_next_unlabelled(visit, draft, draft.items.index(draft.item(example))))


def summary(visit: Visit) -> Response:
    draft, content = _opened(visit)
    known = {name: example.known for name, example in content.examples.items()}
    changed = [
        item
        for item in draft.labelled
        if not (
            (truth := known[item.id].truth) and not draft.is_blind and is_same(content.task, truth.text, item.label)
        )
    ]
    found = conflicts(content.task, draft, known)
    overruled = sum(any(it.holds and it.kind == "ruling" for it in known[item.id].labellings) for item in changed)
    return visit.page(
        "review_summary",
        draft=draft,
        content=content,
        task=content.task,
        changed=changed,
        conflicts=found,
        overruled=overruled if draft.as_rater else 0,
    )


def finish(visit: Visit) -> Response:
    reviews, form, name = visit.store.reviews(), visit.form, visit.required("id")
    if "undo" in form:
        return act(visit)
    if "keep" in form:
        example, mark = unquote(form.get("example", "")), form.get("mark", "")
        reviews.settle(name, _revision(visit), example, mark, keep_mine=form["keep"] == "mine")
        return go_to(visit.here() if any(it.id == name for it in reviews.every()) else "/reviews")
    if "discard" in form:
        reviews.discard(name, _revision(visit))
        return go_to("/reviews")
    draft, content = _opened(visit)
    made = reviews.save(name, _revision(visit))
    if not made.new_version:
        return visit.page("review_confirmed", draft=draft, made=made)
    return go_to(
        visit.address("/test-set/version", name=made.name, version=made.version, run=content.runs, review=name)
    )
