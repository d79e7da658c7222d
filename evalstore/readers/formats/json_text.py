"""JSON Lines, a JSON array of examples, and a JSON object of equally long lists."""

import json
import re
from collections.abc import Callable
from typing import Any

import sqlalchemy as sa

from evalstore.db.session import QueryError
from evalstore.db.sql import Expr, Relation, constant, f, raw, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers import limits
from evalstore.readers.formats import text
from evalstore.readers.formats.memory import read_frame
from evalstore.readers.table import Column, InputFile, Table, no_rows, pattern_for, positional
from evalstore.text.wording import quoted


def too_deep(document: Expr) -> Expr:
    """Whether JSON nests past the limit. Each pass takes out the innermost brackets."""
    brackets = f.translate(f.regexp_replace(document, r'"(?:[^"\\]|\\.)*"|[^][{}"]+', "", "g"), "{}", "[]")
    for _ in range(limits.JSON_DEPTH):
        brackets = f.replace(brackets, raw("'[]'"), raw("''"))
    openers = f.strlen(document) - f.strlen(f.replace(f.replace(document, "[", ""), "{", ""))
    return when(openers > constant(limits.JSON_DEPTH), f.contains(brackets, "[]"), sa.false())


def _nesting_error(place: str) -> EvalstoreError:
    return EvalstoreError(f"{place} is nested deeper than the limit of {limits.JSON_DEPTH} levels. Flatten it.")


def _scalar(value: Expr) -> Expr:
    """A JSON value as text. Python writes a missing float as NaN, and 7.0 is the number 7."""
    spelled, inner = sa.cast(value, sa.String), f.json_extract_string(value, "$")
    return sa.case((spelled == "NaN", None), (f.suffix(spelled, ".0"), f.array_slice(spelled, 1, -3)), else_=inner)


def _table(source: InputFile, documents: Relation, locate: Callable[[int], str]) -> Table:
    """`documents` has a `place` and a valid `document` for each example, in order."""
    session, document = source.session, documents.c.document
    if deep := session.first(sa.select(documents.c.place).where(too_deep(document)).order_by(documents.c.place)):
        raise _nesting_error(f"{source.name}, {locate(deep.place)},")
    is_object = f.prefix(document, "{")
    found = session.one(
        sa.select(f.count(), f.count().filter(is_object).label("objects"), f.min(documents.c.place).filter(~is_object))
    )
    if not found[0]:
        raise no_rows(source.name)

    def locate_example(number: int) -> str:
        place = sa.select(documents.c.place).order_by(documents.c.place).offset(number).limit(1)
        return locate(session.one(place).place)

    if not found.objects:
        return Table(source.name, [Column("", _scalar(f.json(document)))], locate_example, headless=True)
    if found[2] is not None:
        raise EvalstoreError(f"{source.name}, {locate(found[2])}, is no JSON object, as the other examples are.")
    listed = sa.select(f.json_keys(document).label("names")).distinct().subquery().c.names
    keys = sa.select(f.unnest(listed).label("key"), f.generate_subscripts(listed, constant(1)).label("at")).subquery()
    # In the file's order, which --class relies on.
    in_order = sa.select(keys.c.key).group_by(keys.c.key).order_by(f.max(keys.c.at), keys.c.key)
    names = [row.key for row in session.rows(in_order.limit(limits.CLASSES))]
    if not names:
        raise no_rows(source.name)
    pointers = ("/" + name.replace("~", "~0").replace("/", "~1") for name in names)
    values = sa.select(f.json_extract(document, f.list_value(*pointers)).label("items")).subquery().c["items"]
    columns = [Column(name, _scalar(f.list_extract(values, constant(index)))) for index, name in enumerate(names, 1)]
    # An empty key is no data frame's index, so it mustn't come first.
    return Table(source.name, sorted(columns, key=lambda column: not column.name), locate_example)


def _read_lines(source: InputFile) -> Table:
    lines = text.read_lines(source)
    staged = lines.stage(source.session, {"document": trimmed(lines.columns[0].text)})
    documents = sa.select(staged).where(staged.c.document.is_not(None)).subquery()
    invalid = sa.select(documents).where(~f.json_valid(documents.c.document)).order_by(documents.c.place)
    if bad := source.session.first(invalid):
        raise EvalstoreError(
            f"{lines.at(bad.place)}, is not valid JSON: {quoted(bad.document)}. Each line must be one whole example."
        )
    return _table(source, documents, lines.locate)


def _parse(source: InputFile) -> Any:
    with text.opened(source) as file:
        try:
            return json.loads(file.read().removeprefix("\ufeff"))
        except json.JSONDecodeError as error:
            raise EvalstoreError(f"{source.name}, line {error.lineno}, is not valid JSON: {error.msg}.") from None
        except RecursionError:
            raise _nesting_error(source.name) from None


def _read_array(source: InputFile) -> Table:
    def locate(place: int) -> str:
        with text.opened(source) as file:
            whole = file.read()
        gap, offset = re.compile(r"[\s,]*"), whole.index("[") + 1
        for number in range(place + 1):
            offset = gap.match(whole, offset).end()  # type: ignore[union-attr]
            if number < place:
                offset = json.JSONDecoder().raw_decode(whole, offset)[1]
        return f"line {whole.count(chr(10), 0, offset) + 1} (item {place + 1})"

    settings = f"format = 'array', maximum_object_size = {limits.LINE_BYTES}, hive_partitioning = false"
    items = positional(f.read_json_objects(pattern_for(text.normalised(source)), raw(settings)), 1)
    try:
        documents = source.session.stage_numbered(sa.select(trimmed(sa.cast(items.c.c0, sa.String)).label("document")))
    except QueryError as error:
        _parse(source)
        raise EvalstoreError(f"{source.name} has an item longer than {limits.LINE_BYTES // 10**6} MB.") from error
    return _table(source, documents, locate)


def _read_object(source: InputFile) -> Table:
    document = _parse(source)
    if not all(isinstance(values, list) for values in document.values()):
        raise EvalstoreError(
            f"{source.name} is one JSON object. Give an array with an object for each example, "
            "as pandas writes with to_json(orient='records'), or an object of equally long lists."
        )
    return read_frame(source.session, source.name, document)


def read(source: InputFile) -> Table:
    with text.opened(source) as file:
        start = file.read(1 << 20).removeprefix("\ufeff").lstrip()
    if "\0" in start[:4]:
        text.head(source)
    first, _, rest = start.partition("\n")
    named_lines = source.suffix in (".jsonl", ".ndjson") and not re.match(r"\[\s*\{", start)
    if named_lines or (first.rstrip()[-1:] in "}]" and rest.lstrip()[:1] == first[:1]):
        return _read_lines(source)
    if start.startswith("["):
        return _read_array(source)
    # One line that holds no lists is JSON Lines with a single example.
    one_example = not rest.strip() and not re.search(r":\s*[\[{]", first)
    return _read_object(source) if start.startswith("{") and not one_example else _read_lines(source)
