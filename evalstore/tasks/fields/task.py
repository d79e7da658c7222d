"""A JSON object for each example. A class is a field's dotted path, and an item is one of its values.

Each side is stored as a flat object, from each path to its value as text or, if it has several, a sorted list of them.
"""

import json
from collections import Counter
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Expr, Relation, Select, constant, f, raw, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Piece
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import ItemTask, Marked

_CONTAINERS = ("OBJECT", "ARRAY")


def _nodes(rows: Relation, document: Expr) -> Relation:
    """Every part of each document, with its dotted `path`. DuckDB 1.5's own paths can't tell a key from an index."""
    whole, no_path = f.json(document), sa.cast(sa.null(), sa.String)
    top = sa.select(rows.c.position, no_path.label("path"), whole.label("value"), f.json_type(whole).label("type"))
    nodes = top.cte(recursive=True, nesting=True)
    part = f.json_each(nodes.c.value).table_valued("key", "value", "type")
    path = when(nodes.c.type == "OBJECT", f.concat_ws(raw("'.'"), nodes.c.path, part.c.key), nodes.c.path)
    parts = sa.select(nodes.c.position, path, part.c.value, part.c.type).select_from(nodes.join(part, sa.true()))
    return nodes.union_all(parts.where(nodes.c.type.in_(_CONTAINERS)))


def values_in(rows: Relation, document: Expr) -> Select:
    """Each value's `position`, `path` and `value`, and its `turn` among equal ones, so that a list is a bag."""
    tree = _nodes(rows, document)
    text = f.json_extract_string(tree.c.value, "$")
    number = when(tree.c.type == "DOUBLE", sa.cast(text, sa.Double))
    whole = when(
        sa.and_(number == f.round(number), f.abs(number) < constant(1e18)),
        sa.cast(sa.cast(number, sa.BigInteger), sa.String),
    )
    value = f.coalesce(whole, trimmed(f.nfc_normalize(text)), "")
    path = f.coalesce(trimmed(tree.c.path), "(no name)")
    found = sa.select(tree.c.position, path.label("path"), value.label("value"))
    atoms = found.where(tree.c.type.not_in([*_CONTAINERS, "NULL"])).subquery()
    return sa.select(atoms, f.row_number().over(partition_by=list(atoms.c)).label("turn"))


def _pairs(text: str | None) -> list[tuple[str, str]]:
    held = json.loads(text or "{}").items()
    return [(path, str(value)) for path, given in held for value in (given if isinstance(given, list) else [given])]


class Fields(ItemTask):
    name = "fields"
    capabilities = frozenset({Capability.CLASSES})
    default_metric = "micro_f1"
    headline = ("micro_f1", "micro_precision", "micro_recall", "macro_f1")
    counts_once = False
    set_as = "lines"

    def true_items(self, rows: Relation) -> Select:
        found = values_in(rows, rows.c.truth).subquery().c
        return sa.select(
            found.position, found.path.label("label"), f.concat(found.turn, " ", found.value).label("item")
        )

    def texts(self, rows: Relation) -> list[Expr]:
        return [rows.c.truth, rows.c.prediction]

    def show(self, text: str, detail: str | None) -> str:
        return "; ".join(f"{path}: {value}" for path, value in _pairs(text)) or "(no fields)"

    def as_columns(self, truth: str, detail: str | None, scheme: str | None) -> Mapping[str, str | None]:
        try:
            dict(json.loads(truth).items())
        except (ValueError, AttributeError):
            raise EvalstoreError('Write the truth as a JSON object, such as {"total": 12.5}.') from None
        return {"truth": truth}

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked:
        true, predicted = _pairs(row.truth), _pairs(row.prediction)

        def pieces(
            own: Sequence[tuple[str, str]], others: Sequence[tuple[str, str]], mistake: str
        ) -> tuple[Piece, ...]:
            unused, marked = Counter(others), list[Piece]()
            for path, value in own:
                unused[path, value] -= 1
                marked += [Piece(" "), Piece(value or '""', path, mistake if unused[path, value] < 0 else None)]
            return tuple(marked[1:]) or (Piece("(no fields)"),)

        return pieces(true, predicted, "missed"), pieces(predicted, true, "extra")
