"""Whether lists hold labels, or are 0/1 vectors with a place for each label."""

from collections.abc import Mapping

import sqlalchemy as sa

from evalstore.columns.staging import Aligned
from evalstore.db.session import Row
from evalstore.db.sql import Expr, constant, divide, f, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted


def indicator(text: Expr) -> Expr:
    """1 for yes and 0 for no, however it is spelled, and otherwise null."""
    spelled = f.lower(trimmed(text))
    words = ((spelled.in_(["true", "yes"]), constant(1)), (spelled.in_(["false", "no"]), constant(0)))
    number = sa.case(*words, else_=sa.try_cast(text, sa.Double))
    return when(number.in_([0, 1]), number)


def present(vector: Expr, labels: list[str]) -> Expr:
    chosen = only(f.list_value(*labels), lambda label, index: indicator(f.list_extract(vector, index)) == constant(1))
    return when(vector.is_not(None), chosen)


def non_flags(values: Expr) -> Expr:
    return only(values, lambda value: indicator(value).is_(None))


def _survey(aligned: Aligned, values: Expr) -> Row:
    def share(items: Expr) -> Expr:
        return f.coalesce(divide(f.sum(f.len(items)), f.sum(f.len(values))), constant(0))  # type: ignore[no-any-return]

    signs = only(values, lambda value: f.abs(sa.try_cast(value, sa.Double)) == constant(1))
    return aligned.engine.one(
        sa.select(
            f.min(f.len(values)).label("shortest"),
            f.max(f.len(values)).label("width"),
            share(non_flags(values)).label("others"),
            share(signs).label("signs"),
            f.bool_or(f.len(values) > f.list_unique(values)).label("repeats"),
            f.bool_or(indicator(f.list_extract(values, constant(1))) == constant(1)).label("starts_with_one"),
        )
    )


def _set_warnings(even: Mapping[str, Row], sides: int) -> list[Note]:
    """Warnings about equally long lists that are taken as sets."""
    if len(even) == sides > 0 and all(row.width == 1 and not row.others for row in even.values()):
        return [
            Note(
                "flags_as_labels",
                "Every example has one value, 0 or 1, and these are taken as two labels. If they say whether one "
                f"label applies, name it with {flag('--class')}, or ingest without {flag('--task')}.",
            )
        ]
    return [
        Note(
            "lists_as_sets",
            f"The lists of the {side} are all {row.width} long and repeat their values, but are taken as sets of "
            "labels. If each place stands for a label, write 0 and 1.",
        )
        for side, row in even.items()
        if row.repeats
    ]


def _vector_sides(found: Mapping[str, Row], even: Mapping[str, Row], known: list[str] | None) -> set[str]:
    """A set has no repeats, so only lists of one or two flags can be either. The other side and `known` decide."""
    vectors = {side for side, row in found.items() if row.width and not row.others and row.repeats}
    unsure = {side for side, row in even.items() if not row.others} - vectors
    named = {side for side in unsure if known and len(known) == even[side].width and set(known) != {"0", "1"}}
    pairs = {side for side in unsure if even[side].width == 2}
    # As sets, these would say that every example has both the label 0 and the label 1.
    if len(pairs | vectors) == len(found) and (len(pairs) == 1 or any(even[side].starts_with_one for side in pairs)):
        vectors |= pairs
    return vectors | named


def _refuse_stray_values(aligned: Aligned, side: str, values: Expr, row: Row, widths: set[int]) -> None:
    """Refuse equally long lists that are 0/1 vectors but for a few values. `widths` are those of the real vectors."""
    mostly_flags = row.others < 0.5 and row.width > 1 and (row.repeats or row.width in widths)
    if row.others and (mostly_flags or (row.signs == 1 and row.width > 1)):
        bad = aligned.find(f.len(non_flags(values)) > constant(0))
        assert bad is not None
        raise EvalstoreError(
            f"{aligned.at(bad, side)}, has {quoted(getattr(bad, side))}. The lists look like vectors with a place "
            "for each label, and those hold only 0 and 1. For a set, list each label once; for scores, use "
            f"{flag('--score')}."
        )


def places(aligned: Aligned, sides: Mapping[str, Expr], known: list[str] | None) -> dict[str, list[str]]:
    """The labels that the places stand for, for each side whose lists are vectors."""
    found = {side: _survey(aligned, values) for side, values in sides.items()}
    even = {side: row for side, row in found.items() if row.width and row.shortest == row.width}
    vectors = _vector_sides(found, even, known)
    for side, row in even.items():
        _refuse_stray_values(aligned, side, sides[side], row, {found[other].width for other in vectors})
    aligned.warnings.extend(_set_warnings({side: row for side, row in even.items() if side not in vectors}, len(sides)))
    names = {side: known or [str(index) for index in range(found[side].width)] for side in vectors}
    width = max(map(len, names.values()), default=0)
    for side in vectors:
        if not found[side].shortest == found[side].width == width:
            raise EvalstoreError(
                f"{aligned.run.name}: the lists are 0/1 vectors, so each needs a place for each of "
                f"{plural(width, 'label')}, but those of the {side} have {found[side].shortest} to {found[side].width}."
            )
    return names


def check_flags(aligned: Aligned, side: str) -> None:
    """Refuse a cell of a side's 0/1 columns that is neither."""
    rows = aligned.rows
    if f"bad_{side}" in rows.c and (bad := aligned.find(rows.c[f"bad_{side}"].is_not(None))):
        raise EvalstoreError(
            f"{aligned.at(bad, side)}: {getattr(bad, f'bad_{side}')}, but a label column holds 0 or 1. "
            f"{flag('--map', '=0')} reads blanks as 0, and {flag('--map', '-1=1')} or {flag('--map', '-1=')} reads -1 "
            "as 1 or "
            "as unjudged. "
            f"Name other columns with {flag('--id')} or {flag('--keep')}, and scores with {flag('--score', '*')}."
        )
