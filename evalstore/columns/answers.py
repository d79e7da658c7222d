"""From what a file says to the labels that it means: --extract, --map, --find-label and --ignore-label."""

import re
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.columns.table import Table
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, Relation, Select, constant, each, f, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import AS_DIGIT, clean, key_of
from evalstore.text.wording import listing, plural, quoted, quoted_listing, shorten

# The kept column that holds each answer as it was given.
RAW_COLUMN = "raw_prediction"
_A_LETTER = r"\b([A-D])\b"

# Where words have no spaces between them, each character is one.
_UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}"
_LETTERS = rf"(?:[^\P{{L}}{_UNSPACED}]|[\pN\pM])+"
_WORD = rf"[{_UNSPACED}]|\d+(?:[.,]\d+)+|{_LETTERS}(?:[_'’]{_LETTERS})*"
# RE2 can't look around a match, so these go around every word of an answer and of a label.
_START, _END = "\x02", "\x03"
# Within a label, any of these may stand for another. Otherwise "not spam" would be `spam` and not `not_spam`.
_GAP = f"{_END}[- ]{_START}|_"
_NOT = rf"(?:{_START}(?:not|non)|n't){_END}[- ](?:{_START}an?{_END} )?"
# RE2 takes these for ASCII alone, so that (\w+) would cut "négatif" short.
_UNICODE = {"w": r"\pL\pN\pM_", "s": r"\s\pZ"}
_ESCAPE_OR_CLASS = re.compile(r"\\.|\[\^?\]?(?:\[:\w+:\]|\\.|[^]\\])*\]")


def _texts(values: Iterable[str]) -> Expr:
    return sa.cast(f.list_value(*values), sa.ARRAY(sa.String))


def _key(text: Expr, options: IngestOptions) -> Expr:
    """The form in which `_spellings` are looked up."""
    key = f.regexp_replace(f.nfc_normalize(trimmed(text)), r"^(?:\+|(-))?(0|[1-9]\d*)(?:\.0+)?$", r"\1\2")
    return f.lower(key) if options.ignore_case else key  # type: ignore[no-any-return]


def _spellings(label: str, options: IngestOptions) -> list[str]:
    key = key_of(clean(label))
    found = [key, *([key.title(), key.upper()] if key in AS_DIGIT else [])]
    found += [f"{int(key):.18e}"] if re.fullmatch(r"-?(0|[1-9]\d{0,14})", key) else []
    return [text.lower() for text in found] if options.ignore_case else found


def mapped(text: Expr, options: IngestOptions) -> Expr:
    """A label after --map."""
    if not options.map:
        return text
    pairs = [(spelling, new) for old, new in options.map.items() for spelling in _spellings(old, options)]
    place = f.list_position(_texts(old for old, _ in pairs), _key(text, options))
    return f.coalesce(f.list_extract(_texts(new for _, new in pairs), place), text)  # type: ignore[no-any-return]


def filled(text: Expr, table: Table, options: IngestOptions) -> Expr:
    """A file's cells, with --map's label for the blank ones. A missing or pending row is no blank."""
    return f.coalesce(trimmed(text), options.map[""]) if "" in options.map and not table.stored else text


def mapped_label(label: str, options: IngestOptions) -> str:
    key = key_of(clean(label))
    loose = {old.lower(): new for old, new in options.map.items()} if options.ignore_case else {}
    return options.map.get(key, loose.get(key.lower(), label))


def _ignored_keys(options: IngestOptions) -> tuple[list[str], list[str]]:
    """The labels of --ignore-label as they are before --map, and those that it makes."""
    made = set(map(key_of, options.map.values()))
    after = [label for label in options.ignore_label if key_of(clean(label)) in made]
    return [label for label in options.ignore_label if label not in after], after


def is_ignored(text: Expr, options: IngestOptions) -> Expr:
    """Whether --ignore-label names a truth, given as the file has it."""

    def among(value: Expr, labels: Sequence[str]) -> Expr:
        known = _texts(spelling for label in labels for spelling in _spellings(label, options))
        return f.coalesce(f.list_contains(known, _key(value, options)), sa.false()) if labels else sa.false()

    before, after = _ignored_keys(options)
    return sa.or_(among(text, before), among(mapped(text, options), after))


def is_ignored_label(label: str, options: IngestOptions) -> bool:
    before, after = ({_spellings(text, options)[0] for text in labels} for labels in _ignored_keys(options))
    return _spellings(label, options)[0] in before or _spellings(mapped_label(label, options), options)[0] in after


def wanted(labels: Iterable[str], options: IngestOptions) -> list[str]:
    """Labels as a file, a test set or an option declares them, after --ignore-label and --map."""
    kept = (mapped_label(label, options) for label in labels if not is_ignored_label(label, options))
    return list(dict.fromkeys(filter(None, kept)))


def _with_unicode(pattern: str) -> str:
    def in_class(found: re.Match[str]) -> str:
        return _UNICODE.get(found[0][1], found[0])

    def outside(found: re.Match[str]) -> str:
        if found[0].startswith("["):
            return re.sub(r"\\.", in_class, found[0])
        inner = _UNICODE.get(found[0][1].lower())
        return found[0] if inner is None else f"[{'^' * found[0][1].isupper()}{inner}]"

    return _ESCAPE_OR_CLASS.sub(outside, pattern)


def _extracted(session: Session, text: Expr, given: str) -> Expr:
    """The first group of the last match, or the whole match where the pattern has no group."""
    pattern = _with_unicode(given)
    try:
        session.one(sa.select(f.regexp_matches("", pattern)))
    except QueryError as error:
        hint = " It can't look ahead or behind: match that text too, and put the answer in the first group."
        raise EvalstoreError(
            f"{flag('--extract')} {quoted(given)} is no pattern in RE2's syntax: "
            f"{str(error).partition(': ')[2].partition(': ')[0]}." + hint * bool(re.search(r"\(\?<?[=!]", given))
        ) from error
    bare = _ESCAPE_OR_CLASS.sub("_", given)
    group = constant(int(bool(re.search(r"\((?!\?)|\(\?P?<", bare))))
    # A pattern that can match nothing also does so at the very end of the text.
    matches = f.list_zip(*(f.regexp_extract_all(text, pattern, number) for number in (constant(0), group)))
    last = lists.item(only(matches, lambda match: f.struct_extract(match, constant(1)) != ""), -1)
    return f.struct_extract(last, constant(2))  # type: ignore[no-any-return]


def _marked(text: Expr) -> Expr:
    plain = f.regexp_replace(f.lower(f.nfc_normalize(text)), r"[\s\pZ]+", " ", "g")
    plain = f.regexp_replace(f.replace(plain, "’", "'"), "[\u2010\u2011\u2013\u2212]", "-", "g")
    words = f.regexp_replace(plain, _WORD, f"{_START}\\0{_END}", "g")
    return f.regexp_replace(words, rf"{_START}(\d+)\.0+{_END}", rf"{_START}\1{_END}", "g")  # type: ignore[no-any-return]


def _by_words(session: Session, labels: Iterable[str], options: IngestOptions) -> dict[str, str]:
    """Each label under its marked words, which are joined by underscores. `NotSpam` is also there as two words."""
    keys = {key_of(clean(label)) for label in labels}
    parted = {(re.sub(r"(?<=[a-z])(?=[A-Z])", " ", key), key) for key in keys}
    known = session.upload({(key, key) for key in keys} | parted, text="VARCHAR", label="VARCHAR")
    is_parted = known.c.text != known.c.label
    joined = f.regexp_replace(_marked(known.c.text), _GAP, "_", "g")
    by_words: dict[str, str] = {}
    for words, label, is_extra in session.rows(
        sa.select(joined, known.c.label, is_parted).order_by(is_parted, known.c.label)
    ):
        if by_words.setdefault(words, label) != label and not (options.ignore_case or is_extra):
            raise EvalstoreError(
                f"{flag('--find-label')} can't tell {quoted(by_words[words])} from {quoted(label)}. Merge them with "
                f"{flag('--ignore-case')} or {flag('--map')}."
            )
    return by_words


def _any_of(by_words: Iterable[str]) -> str:
    """A pattern for the labels as whole words of a marked text. A longer one hides those within it."""
    escaped = (re.sub(r"[!-/:-@[-^`{-~]", r"\\\g<0>", words) for words in sorted(by_words, key=len)[::-1])
    return "|".join(escaped).replace("_", f"(?:{_GAP})") or r"\z."


def _labels_in(text: Expr, by_words: Mapping[str, str]) -> Expr:
    """The distinct labels that a text names."""

    def label_of(words: Expr) -> Expr:
        place = f.list_position(_texts(by_words), f.regexp_replace(words, _GAP, "_", "g"))
        return f.list_extract(_texts(by_words.values()), place)  # type: ignore[no-any-return]

    return f.list_distinct(each(f.regexp_extract_all(_marked(text), _any_of(by_words)), label_of))  # type: ignore[no-any-return]


def _denies(text: Expr, by_words: Iterable[str]) -> Expr:
    """Whether a text has "not" before a label, other than as part of a longer label."""
    pattern = _any_of(by_words)
    denied = f.regexp_extract_all(_marked(text), f"{pattern}|({_NOT})(?:{pattern})", constant(1))
    # Marking the words is slow, and most answers have no "not" at all.
    return when(f.regexp_matches(text, "(?i)no[tn]|n['’]t"), f.len(only(denied, lambda word: word != "")) > constant(0))


def with_columns(rows: Relation, **values: Expr) -> Select:
    return sa.select(*(c for c in rows.c if c.name not in values), *(v.label(name) for name, v in values.items()))


def is_free_text(options: IngestOptions) -> bool:
    return options.extract is not None or options.find_label


def require_column(options: IngestOptions, name: str, *, has_one: bool) -> None:
    if is_free_text(options) and not has_one:
        named_by = flag("--find-label") if options.find_label else flag("--extract")
        raise EvalstoreError(f"{name}: {named_by} reads one column of answers. Name it with {flag('--prediction')}.")


def extract(session: Session, aligned: Aligned, options: IngestOptions) -> Aligned:
    """Keep each answer as it was given, in `answer` and as a kept column, and apply --extract to the prediction."""
    rows, kept = aligned.rows, aligned.schema.kept
    values: dict[str, Expr] = {"answer": trimmed(rows.c.prediction)}
    if RAW_COLUMN not in kept:
        values[f"kept{len(kept)}"], kept = f.nullif(rows.c.prediction, ""), (*kept, RAW_COLUMN)
    if options.extract is not None:
        values["prediction"] = _extracted(session, f.nfc_normalize(rows.c.prediction), options.extract)
    return replace(aligned, rows=session.stage(with_columns(rows, **values)), schema=replace(aligned.schema, kept=kept))


def find_labels(
    session: Session, aligned: Aligned, true: Iterable[str], options: IngestOptions, *, is_set: bool = True
) -> Aligned:
    """The rows with `found`: the labels that each prediction names, after --map."""
    labels = [*true, *wanted(options.classes, options)]
    by_words = _by_words(session, labels, options)
    found = _labels_in(mapped(aligned.rows.c.prediction, options), by_words)
    aligned = replace(aligned, rows=(rows := session.stage(with_columns(aligned.rows, found=found))))
    article = sa.and_(f.list_contains(rows.c.found, "A"), ~f.regexp_matches(rows.c.prediction, r"\bA\b"))
    if "A" in labels and (first := aligned.find(sa.and_(article, f.regexp_matches(rows.c.prediction, r"\ba \pL")))):
        aligned.warnings.append(
            Note(
                "article_as_label",
                f"{flag('--find-label')} took the word 'a' for the label 'A', as in {quoted(first.prediction)}. For "
                f"answers that are letters, {flag('--extract', _A_LETTER)} is safer.",
            )
        )
    # Where one label is wanted, an answer that names two is unanswered, whatever it says of them.
    is_read = sa.true() if is_set else f.len(rows.c.found) == constant(1)
    if first := aligned.find(sa.and_(is_read, _denies(mapped(rows.c.prediction, options), by_words))):
        aligned.warnings.append(
            Note(
                "negated_label",
                f"{flag('--find-label')} doesn't understand 'not': it read {quoted(shorten(first.prediction, 80))} as "
                f"{quoted_listing(sorted(first.found))}. Check such answers, and use {flag('--map')} or "
                f"{flag('--extract')} for them.",
            )
        )
    return aligned


def warn_of_unparsed(aligned: Aligned, prediction: Expr, options: IngestOptions) -> None:
    rows = aligned.rows
    size = f.sum(f.coalesce(rows.c.copies, constant(1)))
    failed = sa.and_(rows.c.answer.is_not(None), prediction.is_(None))
    answers, unparsed = aligned.engine.one(sa.select(size.filter(rows.c.answer.is_not(None)), size.filter(failed)))
    if not unparsed:
        return
    commonest = sa.select(rows.c.answer, size).where(failed).group_by(rows.c.answer)
    shown = aligned.engine.rows(commonest.order_by(size.desc(), rows.c.answer).limit(3))
    causes = [f"don't match {flag('--extract')}"] * (options.extract is not None)
    causes += ["name no label or more than one"] * options.find_label
    aligned.warnings.append(
        Note(
            "unparsed_answers",
            f"{unparsed:,} of {plural(answers, 'answer')} could not be parsed. Those that {', or '.join(causes)} "
            "count as unanswered. The commonest: "
            f"{listing(f'{quoted(shorten(text, 60))} ({n:,})' for text, n in shown)}.",
        )
    )


def one_label_each(session: Session, aligned: Aligned, true: Iterable[str], options: IngestOptions) -> Aligned:
    """The rows with each free-text prediction as one label, or none."""
    aligned = extract(session, aligned, options)
    label: Expr = trimmed(mapped(aligned.rows.c.prediction, options))
    if options.find_label:
        aligned = find_labels(session, aligned, true, options, is_set=False)
        label = when(f.len(aligned.rows.c.found) == constant(1), lists.item(aligned.rows.c.found, 1))
    aligned = replace(aligned, rows=session.stage(with_columns(aligned.rows, prediction=label)))
    warn_of_unparsed(aligned, aligned.rows.c.prediction, options)
    return aligned
