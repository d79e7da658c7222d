"""Signs, among a run's distinct labels, that its file was not read as it was meant."""

import re
import unicodedata
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import NUMBER, clean, key_of
from evalstore.text.wording import listing, plural, quoted, quoted_listing

# How often each spelling occurs.
Counts = Mapping[str, float]

TAG = r"(?:O|[BIESLU][-_]\S+|\S+-[BIESLU])"
# What PyTorch's losses pass over, and so what padding and unlabelled examples are given as their truth.
IGNORE_INDEX = "-100"

MISSING_WORDS = {"na", "n/a", "none", "nan", "null", "<na>", "#n/a", "\\n"}
# What a spreadsheet saves to CSV for a formula that failed, and a database for a null. No class is named so.
_NO_LABEL = re.compile(r"#(N/A|(REF|VALUE|NULL|NUM|DIV/0|SPILL)!|NAME\?)|\\N")
_NONE_OF_THESE = re.compile(r"(?i:no[_ -]?(relation|rel|event|entity|finding)|background|none[_ ]of.*)|Other|O|NA")
_NUMBERED = re.compile(r"(LABEL_)?\d+")
# From this many examples, a file in which nearly every label is unique holds something other than labels.
_SIZEABLE, _NEARLY_ALL = 50, 0.9


class Misreading(Note):
    """A warning whose numbers are all but certainly wrong. It stops an ingest, but no rescoring."""


def refuse_misreadings(name: str, warnings: Iterable[Note], *, insist: bool) -> None:
    if not insist and (found := next((it for it in warnings if isinstance(it, Misreading)), None)):
        raise EvalstoreError(f"{name}: {found.template} If it is meant as it is, give {flag('--insist')}.")


def refuse_tags(truths: Counts, predictions: Counts, name: str) -> None:
    """As one label, a sentence's tags would be right only where every one of them is."""
    for side in (truths, predictions):
        for form in (rf"{TAG}(?:\s+{TAG})*", rf"\S+(?:\s+\S+){{0,8}}\s+{TAG}"):
            found = {label: n for text, n in side.items() if re.fullmatch(form, label := clean(text))}
            words = [label.split() for label in found]
            shows_it = any(len(w) > 1 and "O" in w for w in words) and any(re.search(r"\b[BI][-_]\w", t) for t in found)
            if shows_it and sum(found.values()) > _NEARLY_ALL * sum(side.values()):
                raise EvalstoreError(
                    f"{name} holds the tags of sentences, such as {quoted(max(found, key=len))}, where one label "
                    f"should be. Give {flag('--task', 'spans')}."
                )


def _ignore_index(truths: Counts) -> Iterator[Note]:
    if ignored := sum(n for text, n in truths.items() if key_of(clean(text)) == IGNORE_INDEX):
        # On a scale such as -100 to 100 it is a label like any other.
        others = {key_of(clean(text)) for text in truths} - {IGNORE_INDEX}
        is_scale = any(re.fullmatch(r"-\d\d+", key) for key in others)
        yield (Note if is_scale else Misreading)(
            "ignore_index",
            f"The truth is {IGNORE_INDEX} in {plural(ignored, 'example')}, and that counts as a class. If it "
            f"marks examples to leave out, add {flag('--ignore-label', IGNORE_INDEX)}.",
        )


def of_counts(truths: Counts, predictions: Counts) -> Iterator[Note]:
    """Warnings about values that are probably no labels."""
    yield from _ignore_index(truths)
    true = {clean(text) for text in truths}
    longest = max((len(label.split()) for label in true), default=0)

    def is_sentence(text: str) -> bool:
        words = text.split()
        return len(words) > longest + 1 or (len(words) > 1 and re.search(r":\s|[.!?]$|\n", text) is not None)

    sentences = {text: n for text, n in predictions.items() if clean(text) not in true and is_sentence(clean(text))}
    if sentences and not any(label.endswith((".", "!", "?")) and " " in label for label in true):
        yield Note(
            "free_text_predictions",
            f"Sentences where a label should be count as wrong: {plural(sum(sentences.values()), 'prediction')}, "
            f"such as {quoted(max(sorted(sentences), key=sentences.__getitem__))}. To read the label out of them, "
            f"use {flag('--find-label')} or {flag('--extract')}.",
        )
    for side, counts in (("truth", truths), *([] if sentences else [("predictions", predictions)])):
        if (size := sum(counts.values())) >= _SIZEABLE and len(counts) > _NEARLY_ALL * size:
            yield Note(
                "unique_labels",
                f"Nearly every label of the {side} is unique ({len(counts):,} in {size:,.0f}), such as "
                f"{quoted(min(counts))}. If that is an id or a text, name the right column; if it is a line with "
                f"several columns, name them with {flag('--columns')}.",
            )
            break


def cut_label(truths: Counts, predictions: Counts, open_ends: Sequence[str]) -> Iterator[Note]:
    """A label that ends a file with no line break, occurs nowhere else, and is how another label begins."""
    sizes = Counter[str]()
    # A truth by itself is checked as its own prediction.
    for side in (truths, {} if truths == predictions else predictions) if open_ends else ():
        for text, size in side.items():
            sizes[clean(text)] += round(size)
    lone = [label for label, size in sizes.items() if size == 1]
    for label in lone:
        is_last = any(re.search(rf"(^|\W){re.escape(label)}$", end) for end in open_ends)
        longer = [it for it in sizes if it.startswith(label) and it != label] if is_last else []
        # Among many rare numbers, 1 beside 12 is no sign.
        if longer and (len(lone) == 1 or not NUMBER.fullmatch(label)):
            yield Misreading(
                "cut_label",
                f"The file seems cut short: its last line has no line break, and ends in {quoted(label)}, which occurs "
                f"nowhere else and is how {quoted(longer[0])} begins. Check that it was written or copied whole.",
            )


def background_hint(labels: Sequence[str], options: IngestOptions) -> Iterator[Note]:
    """`--ignore-label` looks like the answer, but it drops the examples in which a relation was wrongly found."""
    named = [label for label in (*options.ignore_label, *labels) if _NONE_OF_THESE.fullmatch(label)]
    if named and len(labels) + len(options.ignore_label) > 2 and not options.background:
        is_dropped = named[0] in options.ignore_label
        now = (
            "Its examples are left out, and so are the false positives among them"
            if is_dropped
            else "It counts in the averages, and may outweigh the real classes"
        )
        yield Note(
            "background_class",
            f"{quoted(named[0])} looks like a class for none of the others. {now}. To score as relation extraction "
            f"does, give {flag('--background', named[0])}{' instead' * is_dropped}.",
        )


def _plain(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold()


def _garbled(label: str) -> str:
    """A label in UTF-8, as it looks when it is read as Windows' Western encoding."""
    return clean(label.encode(errors="replace").decode("cp1252", errors="replace"))


def _are_other_labels(true: Sequence[str], predicted: Sequence[str], examples: float) -> bool:
    """Whether two sides that share no label have different vocabularies, and not just a few bad examples."""
    numbered = [{bool(_NUMBERED.fullmatch(label)) for label in side} for side in (true, predicted)]
    return min(len(true), len(predicted)) > 1 and (numbered[0].isdisjoint(numbered[1]) or examples >= 2 * len(true))


def _encoding_twins(labels: Sequence[str]) -> Iterator[Note]:
    known = set(labels)
    pairs = ((label, _garbled(label)) for label in labels if not label.isascii())
    if twins := [f"{quoted(label)} / {quoted(twin)}" for label, twin in pairs if twin in known]:
        yield Misreading(
            "labels_differ_in_encoding",
            f"Labels that differ only in their encoding are kept apart: {listing(twins, 3)}. "
            f"{flag('--encoding')} applies to both the run's file and the truth's, so save both as UTF-8 and "
            "leave it out.",
        )


def _near_misses(true: Sequence[str], strays: Sequence[str]) -> Iterator[Note]:
    """Labels that differ only in case or punctuation. `strays` are the predicted ones that the truth lacks."""
    by_case = defaultdict(list)
    for label in [*true, *strays]:
        by_case[label.casefold()].append(label)
    if twins := [" / ".join(map(quoted, group)) for group in by_case.values() if len(group) > 1]:
        yield Note(
            "labels_differ_in_case",
            f"Labels that differ only in case are kept apart: {listing(twins, 3)}. {flag('--ignore-case')} merges "
            "them.",
        )

    def bare(label: str) -> str:
        return label if NUMBER.fullmatch(label) and label[0] in "+-" else re.sub(r"[\W_]+", "", _plain(label))

    by_letters = {bare(label): label for label in true} if strays else {}
    if near := [
        f"{quoted(label)} for {quoted(by_letters[bare(label)])}"
        for label in strays
        if bare(label) and bare(label) in by_letters and len(by_case[label.casefold()]) == 1
    ]:
        yield Note(
            "labels_differ_in_punctuation",
            "Predicted labels differ from true ones only in punctuation or spacing, and count as wrong: "
            f"{listing(near, 3)}. {flag('--find-label')}, {flag('--extract')} or {flag('--map')} can mend them.",
        )


def _slips_in_truth(true: Sequence[str]) -> Iterator[Note]:
    """C and C# are two true labels, but "dog." beside "dog" is likely a slip."""
    by_word = defaultdict(list)
    for label in true:
        by_word[_plain(label).strip(".,;:'\"\0")].append(label)
    groups = [group for word, group in by_word.items() if word and len(set(map(str.casefold, group))) > 1]
    if slips := [" / ".join(map(quoted, group)) for group in groups]:
        yield Note(
            "truths_differ_in_punctuation",
            f"True labels that differ only in punctuation or width are kept apart: {listing(slips, 3)}.",
        )


def of_spellings(
    true: Sequence[str], predicted: Sequence[str], *, examples: float, are_classes: bool
) -> Iterator[Note]:
    """Warnings about labels that were probably meant to match.

    `are_classes` says that some predicted label is a known class, or that truth is still to come which may show it.
    """
    known = set(true)
    strays = [label for label in predicted if label not in known]
    if true and strays and len(strays) == len(predicted):
        yield (Misreading if not are_classes and _are_other_labels(true, predicted, examples) else Note)(
            "no_shared_label",
            f"Truth and predictions share no label: the truth has {quoted_listing(true, 3)}, the predictions "
            f"{quoted_listing(predicted, 3)}. Every prediction counts as wrong. {flag('--map', 'FROM=TO')} "
            "renames labels.",
        )
    yield from _encoding_twins([*true, *strays])
    yield from _near_misses(true, strays)
    yield from _slips_in_truth(true)
    if errors := [label for label in true if _NO_LABEL.fullmatch(label)]:
        is_slip = any(label.startswith("#") and label not in predicted for label in errors)
        yield (Misreading if is_slip else Note)(
            "missing_value_truth",
            f"The truth holds {quoted_listing(errors)}, which counts as a class. If those examples have no label, "
            f"leave them out with {flag('--ignore-label')}.",
        )
    if words := [label for label in strays if label.casefold() in MISSING_WORDS]:
        yield Note(
            "missing_value_word",
            f"Only the predictions hold {quoted_listing(words)}, which is taken as a label. "
            "If it means no answer, leave those cells empty.",
        )
