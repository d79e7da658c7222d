"""Label sets that are objects of 0 and 1, and what options and unjudged labels do to a set."""

from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, paths, vectors
from evalstore.columns.labels import OBJECT, Labels
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.columns.table import UNJUDGED
from evalstore.db.session import Session
from evalstore.db.sql import Expr, constant, each, f, integers, only, when
from evalstore.text.notes import Note
from evalstore.text.spelling import clean, key_of
from evalstore.text.wording import plural

UNJUDGED_FIELD = f"true_{UNJUDGED}"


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


def judged_only(
    aligned: Aligned, sets: Mapping[str, Expr], labels: Labels, options: IngestOptions
) -> tuple[Aligned, dict[str, Expr]]:
    """A label that nobody judged for an example is neither right nor wrong there, so it is not predicted or scored."""
    rows, spellings = aligned.rows, f.list_value(*labels.codes)
    names = f.list_value(*(labels.classes[code].label for code in labels.codes.values()))

    def named(texts: Expr) -> Expr:
        return each(texts, lambda text: f.list_extract(names, f.list_position(spellings, text)))

    listed = f.coalesce(named(relabelled(lists.texts_in(rows.c[UNJUDGED_FIELD]), options)), lists.no_texts())
    both = {"true": named(sets["truth"]), "predicted": named(sets["prediction"]), "listed": listed}
    rows = answers.with_columns(rows, **both).subquery()
    unjudged = only(
        rows.c.listed, lambda it: it.is_not(None) & ~f.coalesce(f.list_contains(rows.c["true"], it), sa.false())
    )
    rows = answers.with_columns(rows, unjudged=f.list_sort(unjudged)).subquery()
    if not (count := aligned.engine.one(sa.select(f.count().filter(f.len(rows.c.unjudged) > constant(0))))[0]):
        return aligned, dict(sets)
    changed = {"predicted": only(rows.c.predicted, lambda it: ~f.list_contains(rows.c.unjudged, it))}
    if codes := aligned.schema.score_codes:
        scored = f.list_value(*(labels.classes[code].label for code in codes))
        changed["scores"] = each(
            rows.c.scores,
            lambda score, place: when(~f.list_contains(rows.c.unjudged, f.list_extract(scored, place)), score),
        )
    text = (
        f"In {plural(count, 'example')}, some labels are unjudged, and count as neither right nor wrong. Calibration "
        "and "
        "the metrics that need true negatives are left out."
    )
    aligned.warnings.append(Note("unjudged_labels", text))
    final = answers.with_columns(rows, **changed).subquery()
    schema = replace(aligned.schema, has_unjudged=True)
    return replace(aligned, rows=final, schema=schema), {"truth": final.c["true"], "prediction": final.c.predicted}
