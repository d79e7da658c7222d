"""Signs that labels are written in a code that was not understood: joined into sets, or numbered in two ways.

A model that is merely bad must set none of them off, so each rests on labels that one side has and the other lacks.
"""

import math
import re
from collections import Counter, defaultdict
from collections.abc import Callable, Collection, Iterable, Iterator, Mapping

from evalstore.columns.label_checks import MISSING_WORDS, Counts, Misreading
from evalstore.columns.labels import Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import clean
from evalstore.text.wording import plural, quoted, quoted_listing

# The first three are in no ordinary name.
_RARE_MARKS, _MARKS = "|#;", "|#;,+&/:~^ "
_NO_LABEL = {"-1", "-9", "-99", "-999"}
_WHOLE = re.compile(r"-?\d+")
# How many more examples another coding must get right, and their least share.
_GAIN, _GAINED_SHARE = 4, 0.1
_SIZEABLE = 30


def _sets_among(labels: Collection[str], mark: str) -> list[str]:
    """The labels that are other labels joined by the mark, if most that hold it are.

    A name such as FOOD#PRICE is none: its parts never stand alone, and each keeps its place.
    """
    parts = {label: [clean(part) for part in label.split(mark)] for label in labels if mark in label}
    # 1,5 is a number.
    parts = {it: own for it, own in parts.items() if all(own) and not re.fullmatch(r"\d+,(5|25|75)", it)}
    places = defaultdict(set)
    for own in parts.values():
        for place, part in enumerate(own if len(set(own)) == len(own) else ()):
            places[part].add(place)

    def is_set(own: list[str]) -> bool:
        moves = mark in _RARE_MARKS and any(len(places[part]) > 1 for part in own)
        return all(part in labels for part in own) or (moves and len(set(own)) == len(own))

    found = sorted(label for label, own in parts.items() if is_set(own))
    return found if 2 * len(found) >= len(parts) else []


def joined_labels(truths: Counts, predictions: Counts, options: IngestOptions) -> Iterator[Note]:
    """A model that hedges with "yes/no" doesn't make a single-label truth a set."""
    true, is_single = {clean(text) for text in truths}, options.shape is Shape.LABEL
    labels = true | {clean(text) for text in predictions}
    for mark in _MARKS:
        found = _sets_among(labels, mark)
        if found and not (is_single and true.isdisjoint(found)):
            task = f"{flag('--task', 'multi-label')} and " * is_single
            # A test set's labels were checked when it was stored.
            is_sure = not is_single or (len(found) > 1 and options.test_set is None)
            yield (Misreading if is_sure else Note)(
                "joined_labels",
                f"Labels such as {quoted_listing(found, 3)} look like sets, but each is taken as one label. To split "
                f"them, give {task}{flag('--separator', mark)}.",
            )
            return


def _renaming(mapping: Mapping[int, int], labels: Labels) -> Note:
    pairs = [(labels.classes[old].label, labels.classes[new].label) for old, new in mapping.items() if old != new]
    shown = " ".join(flag("--map-prediction", f"{old}={new}") for old, new in pairs[:12])
    return Misreading(
        "two_codings",
        f"The predictions seem to name the classes in another way than the truth, with {quoted(pairs[0][0])} for "
        f"{quoted(pairs[0][1])}. To rename them, give {shown}{' and so on' * (len(pairs) > 12)}.",
    )


def _shifts(numbers: Mapping[int, int], true: Collection[int], predicted: Collection[int]) -> Iterator[dict[int, int]]:
    """Each way in which the predicted codes would all be true ones, if they were counted from another start."""
    by_number = {numbers[code]: code for code in true}
    for step in (1, -1):
        if all(numbers[code] + step in by_number for code in predicted):
            yield {code: by_number[numbers[code] + step] for code in predicted}


def _by_habit(cells: Counter[tuple[int, int]], strays: Collection[int], unused: Collection[int]) -> dict[int, int]:
    """The class that each stray label stands for, where the two mostly go together and the class is never predicted."""
    sizes, given, found = Counter[int](), Counter[int](), {}
    for (truth, prediction), size in cells.items():
        sizes[truth] += size
        given[prediction] += size
    for (truth, prediction), size in cells.items():
        if truth in unused and prediction in strays and 2 * size > max(sizes[truth], given[prediction], _GAIN + 1):
            found[prediction] = truth
    return found


def other_codings(
    labels: Labels,
    truths: Counts,
    predictions: Counts,
    declared: Collection[str],
    confusions: Callable[[], Iterable[tuple[int, int, float]]] | None = None,
) -> Iterator[Note]:
    """`declared` labels are known to be classes. `confusions` gives the size of each true and predicted code."""
    true, predicted = ({labels.codes[text] for text in side} for side in (truths, predictions))
    known = {labels.codes[text] for text in declared if text in labels.codes}
    names = {found.code: found.label for found in labels.classes}
    numbers = {found.code: int(found.key) for found in labels.classes if _WHOLE.fullmatch(found.key)}
    strays = {code for code in predicted - true - known if names[code].casefold() not in MISSING_WORDS}
    unused, examples = true - predicted, sum(truths.values())
    if strays and unused and true & predicted:
        ways = list(_shifts(numbers, true | known, predicted)) if len(numbers) == len(names) else []
        is_shifted = bool(ways) and len(true) == len(predicted) and examples >= _SIZEABLE
        cells = Counter[tuple[int, int]]()
        for truth, prediction, size in confusions() if confusions else ():
            cells[truth, prediction] += round(size)

        def gain(way: Mapping[int, int]) -> int:
            return sum(n * ((way.get(p, p) == t) - (p == t)) for (t, p), n in cells.items())

        if len(numbers) == len(names) and len(true) == len(predicted):
            ways.append(dict(zip(*(sorted(it, key=numbers.__getitem__) for it in (predicted, true)), strict=True)))
        best = max([*ways, _by_habit(cells, strays, unused)], key=gain)
        is_gain = gain(best) >= max(_GAIN, _GAINED_SHARE * examples)
        # A model that only guesses gains nothing by the right coding, but it loses nothing either.
        if is_gain or (is_shifted and gain(ways[0]) > -2 * math.sqrt(examples)):
            yield _renaming(best if is_gain else ways[0], labels)
            return
    for code in sorted(unused):
        if labels.classes[code].key in _NO_LABEL and predicted:
            others = {numbers.get(other) for other in names.keys() - {code}}
            if all(it is None or it >= 0 for it in others) and (len(others) > 1 or None in others):
                count = sum(size for text, size in truths.items() if labels.codes[text] == code)
                # It may be the lowest of a scale of three.
                is_scale = others == {0, 1} and numbers[code] == -1 and len(true) > 1
                yield (Note if is_scale else Misreading)(
                    "placeholder_truth",
                    f"The truth is {names[code]} in {plural(count, 'example')}, which counts as a class and is never "
                    f"predicted. If it stands for no label, give {flag('--ignore-label', names[code])}.",
                )
