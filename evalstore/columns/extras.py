"""Weights, counts, clusters, measures, slices and kept columns, which any task may have."""

import sqlalchemy as sa

from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.columns.table import CONTENT, Column, Engine, Table
from evalstore.db.sql import Expr, constant, f, is_finite, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.wording import quoted

# Each field that says how much a row counts, and the option that names its column.
_AMOUNTS = {"weight": "weight", "copies": "count"}


def extra_fields(run: Table, truths: Table | None, options: IngestOptions) -> tuple[dict[str, Expr], dict[str, Expr]]:
    """The run's fields and the truth's. The truth file wins, since it has every example."""
    fields: tuple[dict[str, Expr], dict[str, Expr]] = ({}, {})

    def column(name: str, named_by: str) -> tuple[dict[str, Expr], Column]:
        found = roles.lookup(truths, name) if truths else None
        return (fields[1], found) if found else (fields[0], roles.named(run, name, named_by))

    for key, what in _AMOUNTS.items():
        if (name := getattr(options, what)) is not None:
            side, found = column(name, options.flag(what))
            side[key] = found.number
            side[f"{key}_text"] = (
                found.text if found.typed_number is None else when(~is_finite(found.number), found.text)
            )
    for index, name in enumerate(options.slice):
        side, found = column(name, flag("--slice"))
        side[f"slice{index}"] = trimmed(found.text)
    for index, name in enumerate(options.keep):
        side, found = column(name, flag("--keep"))
        side[f"kept{index}"] = f.nullif(found.text, "")
    if options.cluster is not None:
        side, found = column(options.cluster, flag("--cluster"))
        side["cluster"] = trimmed(found.text)
    # A digest of content stands in for ids that are only places. With a truth file or a test set, ids are real.
    if truths is None and options.test_set is None and not options.spark and (content := roles.lookup(run, CONTENT)):
        fields[0]["content"] = content.text
    for index, name in enumerate(options.measure):
        found = roles.named(run, name, flag("--measure"))
        fields[0][f"measure{index}"] = found.number
        fields[0][f"bad_measure{index}"] = when(~is_finite(found.number), trimmed(found.text))
        if found.decimal_comma:
            fields[0][f"text_of_measure{index}"] = trimmed(found.text)
    return fields


def check_measures(aligned: Aligned) -> None:
    """A measure may be missing, as for a request that failed."""
    for index, name in enumerate(aligned.schema.measures):
        if bad := aligned.find(aligned.rows.c[f"bad_measure{index}"].is_not(None)):
            text = quoted(getattr(bad, f"bad_measure{index}"))
            raise EvalstoreError(f"{aligned.at(bad)}, has {text} in {quoted(name)}. A measure is a number, or empty.")
        if (key := f"text_of_measure{index}") in aligned.rows.c:
            unclear = may_be_thousands(aligned.engine, aligned.rows.c[key], aligned.rows.c[f"measure{index}"])
            if bad := aligned.find(unclear):
                raise thousands_error(aligned.at(bad), f"{quoted(getattr(bad, key))} in {quoted(name)}")


def check_clusters(aligned: Aligned) -> None:
    """An id that the run lacks may have no cluster, and is then one of its own."""
    rows = aligned.rows
    if "cluster" in rows.c and (bad := aligned.find(sa.and_(rows.c.cluster.is_(None), rows.c.place.is_not(None)))):
        raise EvalstoreError(
            f"{aligned.at(bad)}, has no value in {quoted(aligned.schema.cluster)}. Every example needs a cluster."
        )


def check_amounts(aligned: Aligned) -> None:
    rows = aligned.rows
    for key, what in _AMOUNTS.items():
        if key not in rows.c:
            continue
        value, text = rows.c[key], rows.c[f"{key}_text"]
        side = "truth" if key in aligned.from_truth else "prediction"
        # Beyond these bounds, products of four counts leave the range of a double.
        fine = sa.or_(value == constant(0), value.between(constant(1e-50), constant(1e50)))
        need = "a number that is not negative (1e-50 to 1e50, or 0)"
        if key == "copies":
            fine = sa.and_(value.between(constant(0), constant(1e15)), value == f.round(value))
            need = "a whole number, 0 or more"
        if bad := aligned.find(~f.coalesce(fine, sa.false())):
            shown = getattr(bad, f"{key}_text") or getattr(bad, key)
            if bad.place is None and side != "truth":
                raise EvalstoreError(
                    f"{aligned.run.name} lacks the id {quoted(bad.example_id)}, so that example has no {what}. "
                    f"Put the {what} column in the truth file."
                )
            raise EvalstoreError(
                f"{aligned.at(bad, side)}, has the {what} {quoted('' if shown is None else shown)}. It must be {need}."
            )
        if bad := aligned.find(may_be_thousands(aligned.engine, text, value, is_whole=key == "copies")):
            raise thousands_error(aligned.at(bad, side), f"the {what} {quoted(getattr(bad, f'{key}_text'))}")


def may_be_thousands(engine: Engine, text: Expr, value: Expr, *, is_whole: bool = False) -> Expr:
    """1,000 and 1.000 are a thousand to some, and one to others. The column's other numbers may settle which."""
    is_short = f.length(f.ltrim(text, "-")) <= constant(7)
    grouped = sa.and_(text.like("%,___") | text.like("%.___"), is_short, f.abs(value) >= constant(1))
    comma = text.like("%,%")
    kinds = (comma, text.like("%.%"), sa.and_(comma, ~grouped), ~comma)
    commas, points, decimals, others = engine.one(sa.select(*(f.count(when(k, constant(1))) for k in kinds)))
    return grouped if is_whole or (commas and (points or (others and not decimals))) else sa.false()


def thousands_error(place: str, what: str) -> EvalstoreError:
    return EvalstoreError(
        f"{place}, has {what}, which could be a decimal or thousands. Write numbers without thousands separators."
    )
