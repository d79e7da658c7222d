"""Dotted paths, such as `choices.0.message.content`, into columns that hold JSON, structs or lists."""

import itertools
import json
import re
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns import limits
from evalstore.columns.table import Column, Table, carried, rebuilt
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import Expr, Select, constant, each, f, raw, when
from evalstore.text.spelling import clean

# A key, or a place in a list, which counts from the end if it is negative. None decodes JSON that is held as a string,
# as a model's structured answer is.
Step = str | int | None

EVERY = "*"
_SAMPLED_ROWS = 20
_SAMPLED_COLUMNS = 50
_PLACE = re.compile(r"-?\d{1,9}", re.ASCII)
# Language models often put their JSON in a Markdown code block.
_FENCED = r"(?s)^\s*```\w*(.*)```\s*$"


def scalar(value: Expr) -> Expr:
    """A JSON value as text. Python writes a missing float as NaN, and 7.0 is the number 7."""
    spelled, inner = sa.cast(value, sa.String), f.json_extract_string(value, "$")
    return sa.case((spelled == "NaN", None), (f.suffix(spelled, ".0"), f.array_slice(spelled, 1, -3)), else_=inner)


def pointer(steps: Iterable[Step]) -> str:
    return "".join("/" + str(step).replace("~", "~0").replace("/", "~1") for step in steps)


def _document(text: Expr) -> Expr:
    """Null where the text is no JSON. A CASE would compute the text twice."""
    return sa.try_cast(f.regexp_replace(text, _FENCED, r"\1"), sa.JSON)


def _extract(document: Expr, steps: Sequence[Step]) -> Expr:
    plain = list(
        itertools.takewhile(lambda step: step >= 0 if isinstance(step, int) else step not in (None, EVERY), steps)
    )
    value: Expr = f.json_extract(document, pointer(plain)) if plain else document
    if len(plain) == len(steps):
        return value
    step, *rest = steps[len(plain) :]
    if step is None:
        return _extract(_document(f.json_extract_string(value, "$")), rest)
    if step == EVERY:
        items = each(f.json_extract(value, raw("'$[*]'")), lambda item: _extract(item, rest))
        return when(value.is_not(None), f.to_json(items))
    return _extract(f.json_extract(value, f"$[#{step}]"), rest)


def value_at(text: Expr, *steps: Step) -> Expr:
    """The JSON value that the steps lead to, or null where a row lacks it. `scalar` makes it a column's text."""
    return _extract(_document(text), steps)


def _decoded(value: Any) -> Any:
    """The object or list that a text spells, or else the value itself."""
    if isinstance(value, str) and value.lstrip()[:1] in ("{", "[", "`"):
        try:
            inner = json.loads(re.sub(_FENCED, r"\1", value))
            return inner if isinstance(inner, dict | list) else value
        except (ValueError, RecursionError):
            pass
    return value


def _find(value: Any, parts: Sequence[str]) -> tuple[list[Step], Any] | None:
    """The steps that a path's parts stand for in one value, and what they lead to. A key may itself hold dots."""
    if not parts:
        return [], value
    ways: list[tuple[Step, Any, int]] = []
    if isinstance(value, dict):
        for size in range(len(parts), 0, -1):
            key = ".".join(parts[:size])
            # Of the fields `Label` and `label` in Parquet, DuckDB calls the second `label_1`. The first is not meant.
            others = () if f"{key}_1" in value else value
            same = [key] if key in value else [other for other in others if other.casefold() == key.casefold()]
            ways += [(same[0], value[same[0]], size)] if len(same) == 1 else []
    elif isinstance(value, list) and parts[0] == EVERY:
        ways = [(EVERY, item, 1) for item in value]
    elif isinstance(value, list) and _PLACE.fullmatch(parts[0]) and -len(value) <= int(parts[0]) < len(value):
        ways = [(int(parts[0]), value[int(parts[0])], 1)]
    elif (inner := _decoded(value)) is not value:
        ways = [(None, inner, 0)]
    for step, inner, size in ways:
        if found := _find(inner, parts[size:]):
            return [step, *found[0]], found[1]
    return None


def steps_in(session: Session, table: Table, text: Expr, path: str) -> list[Step] | None:
    """The steps of a path into a column, if any row has it."""
    parts = path.split(".")

    def search(condition: Expr) -> list[Step] | None:
        rows = table.rows(session, sa.select(text).where(condition).limit(_SAMPLED_ROWS))
        return next((found[0] for (value,) in rows if (found := _find(_decoded(value), parts))), None)

    def anywhere() -> list[Step] | None:
        steps = [int(part) if re.fullmatch(r"-\d{1,9}", part, re.ASCII) else part for part in parts]
        before_any_list = itertools.takewhile(lambda step: step != EVERY, steps)
        return search(value_at(text, *(way for step in before_any_list for way in (None, step))).is_not(None))

    if len(parts) > limits.JSON_DEPTH:
        return None
    return search(text.is_not(None)) or anywhere()


def keys_of(value: Expr) -> Select:
    """The keys that the JSON objects in a column have, in the file's order."""
    listed = sa.select(f.json_keys(value).label("names")).distinct().subquery().c.names
    keys = sa.select(f.unnest(listed).label("key"), f.generate_subscripts(listed, constant(1)).label("at")).subquery()
    return sa.select(keys.c.key).group_by(keys.c.key).order_by(f.max(keys.c.at), keys.c.key).limit(limits.CLASSES + 1)


def _reach(session: Session, table: Table, name: str) -> dict[str, Expr]:
    """The JSON value that a path names. One that ends in `*` names each key of an object that begins so."""
    parts = name.split(".")
    for size in range(len(parts) - 1, 0, -1):
        head, rest = ".".join(parts[:size]), parts[size:]
        exact = [column for column in table.columns if clean(column.name) == head]
        for column in exact or [column for column in table.columns if clean(column.name).casefold() == head.casefold()]:
            if not name.endswith(EVERY):
                if steps := steps_in(session, table, column.text, ".".join(rest)):
                    return {name: value_at(column.text, *steps)}
            elif (steps := steps_in(session, table, column.text, ".".join(rest[:-1])) if rest[1:] else []) is not None:
                keys = [key for (key,) in table.rows(session, keys_of(value_at(column.text, *steps, None)))]
                wanted = [key for key in keys if key.casefold().startswith(rest[-1][:-1].casefold())]
                start = ".".join(parts[:-1])
                return {f"{start}.{key}": value_at(column.text, *steps, None, key) for key in wanted}
    return {}


def with_paths(session: Session, table: Table, names: Iterable[str]) -> Table:
    """The table with a column for each of `names` that is a path into it. A column with that very name wins."""
    own = [clean(column.name).casefold() for column in table.columns]
    values: dict[str, Expr] = {}
    for name in dict.fromkeys(map(clean, names)):
        start = name.casefold().removesuffix(EVERY)
        taken = any(other.startswith(start) for other in own) if name.endswith(EVERY) else start in own
        if "." in name and not taken:
            values |= _reach(session, table, name)
    if not values:
        return table
    # DuckDB computes an expression again in each branch of a CASE, so each value gets a column of its own first.
    found = (value.label(f"path{index}") for index, value in enumerate(values.values()))
    rows = sa.select(*carried(table.columns), *found).subquery()
    columns = [*rebuilt(table.columns, rows), *(Column(n, scalar(rows.c[f"path{i}"])) for i, n in enumerate(values))]
    return replace(table, columns=rebuilt(columns, sa.select(*carried(columns)).subquery()))


def leaves(value: Any, path: str, depth: int = 0) -> Iterator[tuple[str, Any]]:
    """Each path below a value, with what it leads to. A list is shown by its first item, unless that is plain."""
    value = _decoded(value)
    if depth < limits.JSON_DEPTH and isinstance(value, dict) and value:
        for key, inner in value.items():
            yield from leaves(inner, f"{path}.{key}" if path else key, depth + 1)
    elif depth < limits.JSON_DEPTH and isinstance(value, list) and value and isinstance(value[0], dict):
        yield from leaves(value[0], f"{path}.0", depth + 1)
    else:
        yield path, value


def samples(table: Table) -> dict[str, str]:
    """The columns and paths of a table's first rows, each with the first value that it has there."""
    columns = table.named[:_SAMPLED_COLUMNS]
    if table.session is None or not columns:
        return {}
    try:
        rows = table.session.rows(sa.select(*(column.text for column in columns)).limit(_SAMPLED_ROWS))
    except QueryError:
        return {}
    found: dict[str, str] = {}
    for index, column in enumerate(columns):
        for path, value in (leaf for row in rows for leaf in leaves(row[index], column.name)):
            if not found.get(path):
                found[path] = value if isinstance(value, str) else "" if value is None else json.dumps(value)
    inner = {path.rsplit(".", up)[0] for path in found for up in range(1, path.count(".") + 1)}
    return {path: value for path, value in found.items() if value or path not in inner}
