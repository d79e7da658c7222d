"""A report's examples as its script wants them. Equal texts are stored once, and named by their place."""

import shlex
from collections.abc import Hashable, Iterable, Sequence
from typing import Any, NamedTuple

from evalstore.diagnose.results import ShownExample
from evalstore.interface.runs import Piece
from evalstore.reports.pages.report_data import Json, PageData
from evalstore.reports.results import Report, Subset
from evalstore.tasks import TASKS
from evalstore.text.wording import inert


def shell_word(text: str) -> str:
    """As one word for a POSIX shell. Characters that a page would not show are written as escapes."""
    if inert(text) == text:
        return shlex.quote(text)
    escaped = (
        "".join(f"\\x{byte:02x}" for byte in letter.encode(errors="replace")) if inert(letter) != letter else letter
        for letter in text.replace("\\", "\\\\").replace("'", "\\'")
    )
    return f"$'{''.join(escaped)}'"


def _where(conditions: Iterable[tuple[str, str]]) -> str:
    return " ".join(f"--where {shell_word(f'{column}={value}')}" for column, value in conditions)


def _topic(subset: Subset, data: PageData) -> str | None:
    """None for a class or slice that the page lacks. scripts/examples.js describes the form."""
    if subset.finding is not None:
        return f"d{subset.finding}"
    places = [("s", data.slice_place(*subset.slice))] if subset.slice else []
    places += [("m", TASKS[data.report.baseline.task].mistake_kinds.index(subset.mistake))] if subset.mistake else []
    places += [] if subset.label is None else [("t", data.class_place(subset.label))]
    places += [(side[0], data.class_place(label) if label else -1) for side, label in subset.classes]
    if any(place is None for _, place in places):
        return None
    return "".join(letter if place == -1 else f"{letter}{place}" for letter, place in places)


def _marked(pieces: Sequence[Piece]) -> Hashable:
    if len(pieces) == 1 and pieces[0].label is None:
        return inert(pieces[0].text)
    return tuple(
        (inert(piece.text, keep="\n\t"),)
        if piece.label is None
        else (inert(piece.text), inert(piece.label), piece.mistake)
        for piece in pieces
    )


class OpeningList(NamedTuple):
    """One of the lists that the page has without its script."""

    title: str
    total: int
    # The worse run's answer, and each run's name with its answer.
    cards: Sequence[tuple[ShownExample, Sequence[tuple[str, ShownExample]]]]
    command: str


def opening_lists(report: Report) -> list[OpeningList]:
    baseline, run = report.opening
    names = {entry.run.id: entry.name for entry in report.entries}
    lists = [(f"Wrong in {names[run]}", Subset(run), "--only wrong", [run], 1)]
    if baseline is not None:
        both, against = f"in {names[run]} than in {names[baseline]}", f"--baseline @{baseline} --only"
        lists[:0] = [
            (f"Worse {both}", Subset(run, baseline), f"{against} worsened", [baseline, run], 1),
            (f"Better {both}", Subset(baseline, run), f"{against} improved", [baseline, run], -1),
        ]
    return [
        OpeningList(
            title,
            found.total,
            [(it[-1], list(zip(map(names.__getitem__, runs), it[::order], strict=True))) for it in found.examples],
            " ".join([f"evalstore examples @{run} {only}", *map(shell_word, report.flags)]),
        )
        for title, subset, only, runs, order in lists
        if (found := report.examples.get(subset))
    ]


def examples_json(report: Report, data: PageData) -> Json | None:
    if not report.examples:
        return None
    texts: dict[Hashable, int] = {}
    cards: list[list[Any]] = []
    places: dict[int, int] = {}

    def text(value: Hashable) -> int:
        return texts.setdefault(value, len(texts))

    def card(example: ShownExample) -> int:
        if id(example) not in places:
            places[id(example)] = len(cards)
            prediction = None if example.prediction is None else text(_marked(example.prediction))
            columns = (text(inert(part, keep="\n\t")) for column in example.columns.items() for part in column)
            cards.append(
                [inert(example.id), text(_marked(example.truth)), prediction, text(inert(example.remark)), *columns]
            )
        return places[id(example)]

    lists = {}
    for subset, found in report.examples.items():
        if (topic := _topic(subset, data)) is not None:
            baseline = "" if subset.baseline_id is None else data.place[subset.baseline_id]
            key = f"{baseline},{data.place[subset.run_id]},{topic}"
            lists[key] = [found.total, *(card(answer) for answers in found.examples for answer in answers)]
    findings = [(found, finding) for found in report.discoveries for finding in found.slices]
    where = {f"s{place}": _where([part]) for place, part in enumerate(data.slices)}
    where |= {f"d{place}": _where(finding.where.items()) for place, (_, finding) in enumerate(findings)}
    task = TASKS[report.baseline.task]
    return {
        "unit": report.unit,
        "setAs": task.set_as,
        "kinds": task.mistake_kinds,
        "oneClassEach": task.has_confusion,
        "flags": " ".join(map(shell_word, report.flags)),
        "quoted": {place: word for place, label in enumerate(data.classes) if (word := shell_word(label)) != label},
        "where": where,
        "found": [
            [inert(finding.name), found.baseline and data.place[found.baseline.id], data.place[found.run.id]]
            for found, finding in findings
        ],
        "lists": lists,
        "cards": cards,
        "texts": list(texts),
    }


def links_json(report: Report, data: PageData) -> Json:
    """What the script needs to lead from a count to the app's list of its examples. It is users' text, unchanged."""
    task = TASKS[report.baseline.task]
    return {
        "classes": data.classes,
        "slices": [f"{by}={value}" for by, value in data.slices],
        "found": [
            [
                [f"{column}={value}" for column, value in it.where.items()],
                found.run.id,
                found.baseline and found.baseline.id,
            ]
            for found in report.discoveries
            for it in found.slices
        ],
        "kinds": task.mistake_kinds,
        "matched": [
            data.key(*it) for ids, item in report.pairs.items() if item.fixed is not None for it in (ids, ids[::-1])
        ],
    }
