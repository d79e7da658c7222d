"""A reviewer's label: what each kind of editor shows, and the truth that its form stands for."""

import itertools
import json
import re
from collections.abc import Sequence
from typing import Annotated, NamedTuple
from urllib.parse import unquote

import msgspec
from starlette.datastructures import QueryParams

from evalstore.errors import EvalstoreError
from evalstore.interface.values import finite
from evalstore.review.content import ReviewContent, ReviewExample
from evalstore.tasks.spans.task import with_ends_moved
from evalstore.text.spelling import NUMBER, clean, sort_key
from evalstore.text.wording import nearest, quoted, quoted_listing

# More classes than this are typed, and have no buttons.
MOST_BUTTONS = 40
_Place = Annotated[int, msgspec.Meta(ge=0)]


class Word(NamedTuple):
    text: str
    start: int
    end: int


def keys_of(classes: Sequence[str]) -> dict[str, str]:
    """By class. The key 1 must never mean the class 0, so classes that are numbers get their own digit or none."""
    if all(map(NUMBER.fullmatch, classes)):
        return {label: label for label in classes} if all(len(label) == 1 for label in classes) else {}
    return dict(zip(classes, "1234567890", strict=False))


def spans_to_edit(example: ReviewExample, label: str | None) -> list[tuple[int, int, str]]:
    """The editor's ends are always exclusive."""
    return with_ends_moved(json.loads(label or "[]"), example.end_shift)


def words_of(content: ReviewContent, example: ReviewExample, spans: Sequence[str | None]) -> list[Word]:
    """The tokens or, in plain text, its words and signs, cut wherever one of the `spans` starts or ends."""
    if (found := content.task.words(example.detail)) is None:
        return []
    parts, gap = found
    if gap:
        return [Word(token, n, n + 1) for n, token in enumerate(parts)]
    text = "".join(parts)
    cuts = {end for it in re.finditer(r"[^\W\u3040-\u9fff]+|\S", text) for end in it.span()}
    cuts |= {end for it in spans for span in spans_to_edit(example, it) for end in span[:2]}
    return [Word(text[a:b], a, b) for a, b in itertools.pairwise(sorted(cuts)) if text[a:b].strip()]


def _typed(content: ReviewContent, form: QueryParams) -> list[str]:
    """The class that was typed, in any case, or whose first letters were."""
    if not (text := clean(form.get("typed", ""))):
        return []
    if text in content.classes or "new" in form:
        return [text]
    alike = [it for it in content.classes if it.casefold() == text.casefold()]
    alike = alike or [it for it in content.classes if it.casefold().startswith(text.casefold())]
    if alike[1:] and not NUMBER.fullmatch(text):
        raise EvalstoreError(f"{quoted(text)} could be {quoted_listing(alike, 3)}. Type more of it.")
    if len(alike) != 1 or NUMBER.fullmatch(text):
        raise EvalstoreError(f"No class is called {quoted(text)}.{nearest(text, alike or content.classes)}")
    return alike


def _spans(text: str, words: Sequence[Word], end_shift: int) -> str:
    try:
        spans = msgspec.json.decode(text, type=set[tuple[_Place, _Place, str]])
    except msgspec.DecodeError as error:
        raise EvalstoreError(f'Write the spans as [[0, 2, "person"]], with the end left out. {error}.') from error
    if any(not (start < end and clean(label)) or (words and end > words[-1].end) for start, end, label in spans):
        raise EvalstoreError("A span needs a class, and must lie inside its sentence.")
    return json.dumps(with_ends_moved(sorted(spans), -end_shift))


def label_in(form: QueryParams, content: ReviewContent, example: ReviewExample) -> str:
    """As the task stores a truth. Users' text in a form's hidden values is percent-encoded, and so comes back whole."""
    chosen, text, kind = list(map(unquote, form.getlist("class"))), form.get("text", ""), content.task.edited_as
    if "label" in form:
        label = unquote(form["label"])
    elif kind == "labels":
        label = json.dumps(sorted({*chosen, *_typed(content, form)}, key=sort_key))
    elif kind == "spans":
        label = _spans(text, words_of(content, example, ()), example.end_shift)
    elif kind == "grades":
        grades = (finite(grade or 0, "A grade", 0) for grade in form.getlist("grade"))
        label = json.dumps({item: grade for item, grade in zip(chosen, grades, strict=False) if grade})
    else:
        label = next(iter(_typed(content, form)), "") if kind == "label" else text.strip()
        if kind == "text" and label and content.task.unlabelled(label) != content.task.unlabelled(example.start):
            raise EvalstoreError("Only the spaces may change, or the runs' answers would be to another sentence.")
    if not label:
        raise EvalstoreError("Give a label, or skip this example.")
    content.task.as_columns(label, example.detail, content.scheme)  # It refuses what the test set couldn't hold.
    return label
