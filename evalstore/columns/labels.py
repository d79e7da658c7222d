"""From the spellings found in a run to its classes. This works on distinct labels, never on rows."""

import re
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from dataclasses import dataclass

import sqlalchemy as sa

from evalstore.columns import label_checks, limits
from evalstore.columns.label_checks import Counts
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Engine
from evalstore.db.catalog import Class
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, f
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import AS_DIGIT, NUMBER, clean, key_of, sort_key
from evalstore.text.wording import listing, nearest, plural, quoted, quoted_listing

# The prediction of an example that was marked wrong, and the truth of one that has no target.
WRONG, NO_TARGET = "(wrong)", "pass"
# So few labels may be all of one kind, or all wrong, by chance.
_FIRST_FEW = 30
OBJECT = r"""(?s)\{\s*(?:'[^']*'|"[^"]*")\s*:.*\}"""
DIGITS = frozenset(AS_DIGIT.values())
_LIST = re.compile(r"""\[\s*(['"].*|[-\d.e]+[, ].*)?\]""", re.DOTALL)


@dataclass(frozen=True)
class Labels:
    classes: Sequence[Class]
    # The class of each spelling. Blank ones have none.
    codes: Mapping[str, int]
    warnings: Sequence[Note]

    @property
    def positive(self) -> Class | None:
        return next((found for found in self.classes if found.positive), None)

    def upload(self, session: Session) -> Relation:
        rows = ((spelling, code, self.classes[code].label) for spelling, code in self.codes.items())
        return session.upload(rows, spelling="VARCHAR", code="INTEGER", label="VARCHAR")


@dataclass(frozen=True)
class Context:
    """What is known of a run's labels beyond its own rows."""

    test_set: Sequence[str] = ()
    # Whether some of its examples still wait for their truth.
    is_early: bool = False
    # Whether it was stored when a prediction had to match in case too.
    literal: bool = False
    # See `Table.open_ends`.
    open_ends: Sequence[str] = ()


_NO_CONTEXT = Context()


def survey(engine: Engine, spelling: Expr, size: Expr | None = None) -> dict[str, float]:
    """How often each spelling occurs, up to one more than the limit."""
    query = sa.select(spelling, f.count() if size is None else f.sum(size)).where(spelling.is_not(None))
    found = engine.rows(query.group_by(spelling).limit(limits.CLASSES + 1))
    return {text: count for text, count in found if clean(text) or len(found) > limits.CLASSES}


def _is_fraction(label: str) -> bool:
    text = label.replace(",", ".")
    return bool(NUMBER.fullmatch(text)) and not float(text).is_integer()


def refuse_scores(truths: Counts, predictions: Counts, name: str) -> None:
    """Fractions that are no true label, against whole numbers or as most of the predictions, are scores."""
    true = {key_of(clean(text)) for text in truths}
    strays = {text: n for text, n in predictions.items() if _is_fraction(clean(text)) and clean(text) not in true}
    whole = all(key in AS_DIGIT or re.fullmatch(r"[+-]?\d+", key) for key in true)
    if strays and (whole or 2 * sum(strays.values()) > sum(predictions.values())):
        raise EvalstoreError(
            f"{name}: the predictions look like scores, not labels ({quoted_listing(sorted(strays), 3)}). Name that "
            f"column with {flag('--score')}; {flag('--threshold')} then says where the positive class begins."
        )


def refuse_lists(truths: Counts, predictions: Counts, name: str) -> None:
    """Scoring label sets or tag lists as single labels would count only exact matches. `[0, 10)` is a label."""
    label_checks.refuse_tags(truths, predictions, name)
    for side in (truths, predictions):
        if side and all(re.fullmatch(OBJECT, clean(text)) for text in side):
            raise EvalstoreError(
                f"{name} holds objects, such as {quoted(min(side))}, where one label should be. Name the label's key "
                f"with a path, as in {flag('--prediction', 'output.label')}. For labels with 0 or 1 each, give "
                f"{flag('--task', 'multi-label')}; for labels with scores, {flag('--score', 'output.*')}."
            )
        found = [label for label in map(clean, side) if re.fullmatch(r"(?s)\[.*\]", label)]
        if len(found) == sum(1 for text in side if clean(text)) and any(_LIST.fullmatch(label) for label in found):
            raise EvalstoreError(
                f"{name} holds lists, such as {quoted(max(found, key=len))}, where one label should be. For label "
                f"sets give {flag('--task', 'multi-label')}; for tags, {flag('--task', 'spans')}; for a score for "
                f"each class, {flag('--score')}."
            )


def _key_function(truths: Collection[str], predictions: Collection[str], ignore_case: bool) -> Callable[[str], str]:
    true, predicted = ({key_of(clean(text)) for text in side} for side in (truths, predictions))
    # A truth of true and false takes the keys 1 and 0 too, so that it matches a run that wrote it in digits.
    as_digits = (
        true <= DIGITS or (predicted and predicted <= DIGITS) or (true <= set(AS_DIGIT) and not predicted & DIGITS)
    )

    def key(text: str) -> str:
        found = key_of(clean(text))
        found = AS_DIGIT.get(found, found) if as_digits else found
        return found.casefold() if ignore_case else found

    return key


def _recased(predictions: Iterable[str], real: Iterable[str], key: Callable[[str], str]) -> dict[str, str]:
    """The label that each prediction spells in another case. There are none if any two labels differ in that alone."""
    exact = {key(label): label for label in sorted(real)}
    folded = {found.casefold(): label for found, label in exact.items()}
    strays = (text for text in predictions if len(folded) == len(exact) and key(text) not in exact)
    return {text: folded[key(text).casefold()] for text in strays if key(text).casefold() in folded}


def _positive_key(
    options: IngestOptions, key: Callable[[str], str], true: set[str], known: set[str], name: str
) -> str | None:
    binary = options.shape is Shape.LABEL and (true or known) <= DIGITS
    if options.positive is None:
        return "1" if binary and not any(NUMBER.fullmatch(other) for other in known - DIGITS) else None
    wanted = key(options.positive)
    if wanted not in known and not (binary and wanted == "1"):
        raise EvalstoreError(
            f"{name}: {flag('--positive')} {quoted(options.positive)} occurs "
            f"nowhere.{nearest(options.positive, known)} The labels are "
            f"{quoted_listing(sorted(known, key=sort_key), 8)}."
        )
    return wanted


def _background_keys(
    options: IngestOptions,
    key: Callable[[str], str],
    known: Collection[str],
    positive: str | None,
    name: str,
    *,
    is_whole: bool,
) -> set[str]:
    """Part of a test set may lack the class."""
    for label in options.background:
        if key(label) == positive:
            raise EvalstoreError(
                f"{name}: {quoted(label)} can't be both the positive class and {flag('--background')}."
            )
        if is_whole and not (options.partial or options.insist) and key(label) not in known:
            raise EvalstoreError(
                f"{name}: {flag('--background')} {quoted(label)} occurs nowhere.{nearest(label, known)} The labels are "
                f"{quoted_listing(sorted(known, key=sort_key), 8)}."
            )
    return set(map(key, options.background))


def _opposite(label: str) -> str:
    pairs = {"0": "1", "0.0": "1.0", "false": "true", "False": "True", "FALSE": "TRUE"}
    digit = {"0": "1", "1": "0", "true": "false", "false": "true"}.get(key_of(label), f"not {label}")
    return (pairs | {one: zero for zero, one in pairs.items()}).get(label, digit)


def resolve(
    truths: Counts,
    predictions: Counts,
    options: IngestOptions,
    name: str,
    *,
    also: Iterable[str] = (),
    two_sided: bool = False,
    context: Context = _NO_CONTEXT,
) -> Labels:
    """`also` names classes that need not occur. With `two_sided`, the positive class is given an opposite."""
    if max(len(truths), len(predictions)) > limits.CLASSES or len({*truths, *predictions}) > 2 * limits.CLASSES:
        side = "truth" if len(truths) >= len(predictions) else "prediction"
        raise EvalstoreError(
            f"{name} has more than {limits.CLASSES:,} classes in its {side}, which is the limit. Is that column an id "
            f"or free text? Name the right one with --{side}, or read labels out of text with {flag('--find-label')}."
        )
    key = _key_function(truths, predictions, options.ignore_case)
    also = list(also)
    real = [*truths, *also, *options.classes, *context.test_set]
    recased = {} if context.literal else _recased(predictions, real, key)
    labels: dict[str, str] = {}
    keys: dict[str, str] = {text: key(label) for text, label in recased.items()}
    # The truth's spelling wins: its commonest, and then its shortest, so that the order of the rows doesn't matter.
    for counts in (truths, dict.fromkeys([*also, *recased.values()], 0), predictions):
        for _, _, label, text in sorted((-n, len(clean(text)), clean(text), text) for text, n in counts.items()):
            labels.setdefault(keys.setdefault(text, key(text)), label)
    true, predicted = ({keys[text] for text in side} for side in (truths, predictions))

    positive = _positive_key(options, key, true, set(labels), name)
    if positive is not None and positive not in labels:
        labels[positive] = _opposite(labels["0"])
    if two_sided and positive is not None and len(labels) == 1:
        other = _opposite(labels[positive])
        labels[key(other)] = other

    background = _background_keys(
        options, key, labels, positive, name, is_whole=not context.is_early and not context.test_set
    )
    ordered = sorted(labels, key=lambda found: sort_key(labels[found]))
    declared = options.shape is Shape.LABEL_SET
    classes = [
        # Keys are compared across runs, which may differ in --ignore-case.
        Class(
            code,
            labels[found],
            found if found in DIGITS else key_of(labels[found]),
            declared,
            found == positive,
            found in background,
        )
        for code, found in enumerate(ordered)
    ]
    code_of = {found: code for code, found in enumerate(ordered)}
    codes = {label: code_of[found] for found, label in labels.items()} | {text: code_of[k] for text, k in keys.items()}
    sides = ([labels[k] for k in ordered if k in side] for side in (true, predicted))
    examples = sum(truths.values())
    are_classes = not predicted.isdisjoint(map(key, real)) or (context.is_early and examples < _FIRST_FEW)
    warnings = list(label_checks.of_counts(truths, predictions))
    warnings += label_checks.of_spellings(*sides, examples=examples, are_classes=are_classes)
    if cut := list(label_checks.cut_label(truths, predictions, context.open_ends)):
        is_known = any(end.endswith(label) for end in context.open_ends for label in (*also, *context.test_set))
        warnings += [] if is_known else cut
    if recased:
        pairs = listing(
            (f"{quoted(clean(text))} as {quoted(clean(label))}" for text, label in sorted(recased.items())), 3
        )
        count = plural(sum(predictions[text] for text in recased), "prediction")
        warnings.append(Note("case_matched", f"Matched {count} to a label that differs only in case: {pairs}."))
    return Labels(classes, codes, warnings)


def of_names(names: Iterable[str], run: str) -> Labels:
    """Classes that are told apart by their exact spelling, as the keys of JSON objects are."""
    ordered = sorted(set(names), key=sort_key)
    if len(ordered) > limits.CLASSES:
        raise EvalstoreError(
            f"{run} has more than {limits.CLASSES:,} fields, which is the limit. Are ids used as keys?"
        )
    classes = [Class(code, name, name, False, False) for code, name in enumerate(ordered)]
    return Labels(classes, {found.label: found.code for found in classes}, ())
