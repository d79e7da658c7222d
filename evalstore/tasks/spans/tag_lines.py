"""Lists of tags: telling a sentence on each line from CoNLL's columns, and applying --map and --ignore-label."""

from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns import answers, lists
from evalstore.columns.label_checks import IGNORE_INDEX, TAG
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, each, f, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag

_SURVEYED_LINES = 10_000
ANY_TAG = rf"{TAG}|M[-_]\S+|\S+(-M|_[BIESLUM])|[BIESM]|{IGNORE_INDEX}"


def tag_list(text: Expr) -> Expr:
    return when(lists.is_list(text), lists.texts_in(text), lists.words_in(text))


def is_tag(text: Expr, options: IngestOptions) -> Expr:
    fits = f.coalesce(f.regexp_full_match(answers.mapped(text, options), ANY_TAG), sa.false())
    return sa.or_(fits, answers.is_ignored(text, options))


def has_a_sentence_a_line(session: Session, lines: Relation, options: IngestOptions, *, own_file: bool) -> bool:
    """Whether the `cells` of each line are all tags, in a way that columns of tags with no tokens are not."""
    head = sa.select(lines).where(lines.c.place < constant(_SURVEYED_LINES)).subquery()
    width, first = f.len(head.c.cells), lists.item(head.c.cells, 1)
    filled = width > constant(0)
    found = session.one(
        sa.select(
            f.count().filter(filled).label("lines"),
            f.count().filter(is_tag(first, options)).label("tagged"),
            f.min(width).filter(filled).label("narrowest"),
            f.max(width).label("widest"),
            (f.min(head.c.place).filter(~filled) < f.max(head.c.place).filter(filled)).label("has_breaks"),
        )
    )
    if found.tagged < 0.9 * found.lines or found.widest <= (1 if own_file else 2):
        return False
    return bool(found.narrowest < found.widest or not found.has_breaks)


def _type(tag: Expr) -> Expr:
    return f.regexp_extract(tag, r"(?s)^[BIESLUM][-_](.+)$", constant(1))  # type: ignore[no-any-return]


def _mapped(tag: Expr, options: IngestOptions) -> Expr:
    """--map may name a whole tag, as in 1=B-PER, or a type. A type that becomes nothing is outside every span."""
    whole, kind = answers.mapped(tag, options), answers.mapped(_type(tag), options)
    renamed = when(trimmed(kind).is_(None), "O", f.concat(f.left(tag, constant(2)), kind))
    return sa.case((whole != tag, f.coalesce(trimmed(whole), "O")), (_type(tag) != "", renamed), else_=tag)


def relabelled(session: Session, aligned: Aligned, tagged: list[str], options: IngestOptions) -> Aligned:
    """The rows without their ignored tokens, and with --map applied to the sides that are `tagged`."""
    if options.ignore_label and len(tagged) < 2:
        raise EvalstoreError(
            f"{aligned.run.name}: {flag('--ignore-label')} leaves out tokens, so it needs tags on both sides. To "
            f"leave out the spans of a type, give {flag('--map', 'TYPE=')} with nothing after the sign."
        )
    rows = aligned.rows
    keep = each(
        tag_list(rows.c.truth),
        lambda tag: ~(answers.is_ignored(tag, options) | answers.is_ignored(_type(tag), options)),
    )
    rows = session.stage(sa.select(rows, keep.label("keep")))
    changed = {}
    for name in (*tagged, *(("tokens", "true_tokens") if options.ignore_label else ())):
        items = tag_list(rows.c[name])
        if options.ignore_label:
            # A list of another length has been cut down already, or is refused later.
            kept = only(items, lambda item, index: f.list_extract(rows.c.keep, index))
            items = when(f.len(items) == f.len(rows.c.keep), kept, items)
        items = each(items, lambda tag: _mapped(tag, options)) if name in tagged and options.map else items
        changed[name] = f.coalesce(lists.as_json(items), rows.c[name]).label(name)
    columns = (changed.get(column.name, column) for column in rows.c if column.name != "keep")
    return replace(aligned, rows=session.stage(sa.select(*columns)))
