"""Label sets that are objects of 0 and 1, and what --map, --ignore-label and --find-label do to a set."""

from collections.abc import Iterable, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, paths, vectors
from evalstore.columns.labels import OBJECT
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.db.session import Session
from evalstore.db.sql import Expr, constant, each, f, integers, only, when
from evalstore.text.spelling import clean, key_of


def is_object(text: Expr) -> Expr:
    return f.regexp_full_match(text, OBJECT)  # type: ignore[no-any-return]


def _as_json(text: Expr) -> Expr:
    """An object as JSON, although Python may have printed it."""
    for word in ("True", "False"):
        text = f.regexp_replace(text, rf": {word}([,}}])", rf": {word.lower()}\1", "g")
    return lists.json_in(text)


def flagged(text: Expr) -> Expr:
    """The keys of an object whose value is 1, or null unless every value is 0 or 1."""
    flags = each(f.json_extract_string(_as_json(text), "$.*"), lambda value: vectors.indicator(value))
    pairs = f.list_zip(f.json_keys(_as_json(text)), flags)
    # Parquet gives an object the keys of every other row too, each with a null.
    given = f.list_count(f.json_extract_string(_as_json(text), "$.*"))
    chosen = only(pairs, lambda pair: f.struct_extract(pair, constant(2)) == constant(1))
    return when(f.list_count(flags) == given, each(chosen, lambda pair: f.struct_extract(pair, constant(1))))


def keys_in(session: Session, text: Expr) -> list[str]:
    return [key for (key,) in session.rows(paths.keys_of(when(is_object(text), _as_json(text))))]


def relabelled(labels: Expr, options: IngestOptions) -> Expr:
    if options.ignore_label:
        labels = only(labels, lambda label: ~answers.is_ignored(label, options))
    return each(labels, lambda label: answers.mapped(label, options)) if options.map else labels


def without_ignored_scores(aligned: Aligned, names: Sequence[str], options: IngestOptions) -> tuple[Aligned, list[str]]:
    """`names` are the classes of the scores, after --map."""
    gone = {
        key_of(clean(text)) for label in options.ignore_label for text in (label, answers.mapped_label(label, options))
    }
    places = [place for place, name in enumerate(names, 1) if key_of(clean(name)) not in gone]
    if len(places) < len(names):
        scores = f.list_select(aligned.rows.c.scores, integers(places))
        aligned = replace(aligned, rows=answers.with_columns(aligned.rows, scores=scores).subquery())
    return aligned, [names[place - 1] for place in places]


def with_found_labels(session: Session, aligned: Aligned, known: Iterable[str], options: IngestOptions) -> Aligned:
    """The rows with a `prediction_set` of every label that the answer names. One that names none is unanswered."""
    aligned = answers.find_labels(session, aligned, known, options)
    found = when(f.len(aligned.rows.c.found) > constant(0), aligned.rows.c.found)
    return replace(aligned, rows=sa.select(aligned.rows, found.label("prediction_set")).subquery())
