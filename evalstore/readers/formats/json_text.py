"""JSON Lines, a JSON array of examples, and a JSON object of columns or of examples by their ids."""

import json
import re
from collections.abc import Callable, Iterable, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.columns import limits, paths, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table, first_row, no_rows, pattern_for, positional, unreadable
from evalstore.db.session import QueryError
from evalstore.db.sql import Expr, Relation, constant, f, raw, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers import wide
from evalstore.readers.formats import json_bounds, text
from evalstore.readers.formats.memory import read_frame
from evalstore.text.flags import flag
from evalstore.text.wording import quoted, quoted_listing

_LINES_SUFFIXES = (".jsonl", ".ndjson")
# Python's parser names the line of a fault, but needs several times the file's size in memory.
_EXPLAINED_BYTES = 100_000_000


def _too_deep(document: Expr) -> Expr:
    """Whether JSON nests past the limit. Each pass takes out the innermost brackets."""
    brackets = f.translate(f.regexp_replace(document, r'"(?:[^"\\]|\\.)*"|[^][{}"]+', "", "g"), "{}", "[]")
    for _ in range(limits.JSON_DEPTH):
        brackets = f.replace(brackets, raw("'[]'"), raw("''"))
    openers = f.strlen(document) - f.strlen(f.replace(f.replace(document, "[", ""), "{", ""))
    return when(openers > constant(limits.JSON_DEPTH), f.contains(brackets, "[]"), sa.false())


def _table_of(source: InputFile, documents: Relation, locate: Callable[[int], str]) -> Table:
    """`documents` has a `place` and a valid `document` for each example, in order."""
    session, document = source.session, documents.c.document
    if deep := session.first(sa.select(documents.c.place).where(_too_deep(document)).order_by(documents.c.place)):
        raise json_bounds.nesting_error(f"{source.name}, {locate(deep.place)},")
    if long := session.first(sa.select(documents.c.place).where(f.strlen(document) > constant(limits.LINE_BYTES))):
        raise json_bounds.length_error(f"{source.name}, {locate(long.place)},")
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
        return Table(source.name, [_column("", f.json(document))], locate_example, headless=True)
    if found[2] is not None:
        raise EvalstoreError(f"{source.name}, {locate(found[2])}, is no JSON object, as the other examples are.")
    # In the file's order, which --class relies on.
    names = [key for (key,) in session.rows(paths.keys_of(document))]
    if not names:
        raise no_rows(source.name)
    names = [names[place] for place in wide.needed(names, source.options)]
    pointers = (paths.pointer([name]) for name in names)
    values = sa.select(f.json_extract(document, f.list_value(*pointers)).label("items")).subquery().c["items"]
    columns = [_column(name, f.list_extract(values, constant(index))) for index, name in enumerate(names, 1)]
    # An empty key is no data frame's index, so it mustn't come first.
    return Table(source.name, sorted(columns, key=lambda column: not column.name), locate_example)


def _column(name: str, value: Expr) -> Column:
    return Column(name, paths.scalar(value), value=value, is_json=True)


def _read_lines(source: InputFile) -> Table:
    lines = text.read_lines(source)
    staged = lines.stage(source.session, {"document": trimmed(lines.columns[0].text)})
    documents = sa.select(staged).where(staged.c.document.is_not(None)).subquery()
    if bad := first_row(source.session, documents, ~f.json_valid(documents.c.document)):
        raise EvalstoreError(
            f"{lines.at(bad.place)}, is not valid JSON: {quoted(bad.document)}. Each line must be one whole example."
        )
    return _table_of(source, documents, lines.locate)


def _parse(source: InputFile) -> Any:
    """For a file that has passed `check_document`."""
    with text.opened(source) as file:
        try:
            return json.loads(file.read())
        except json.JSONDecodeError as error:
            raise EvalstoreError(f"{source.name}, line {error.lineno}, is not valid JSON: {error.msg}.") from None


def _staged(source: InputFile, layout: str, most_bytes: int) -> Relation:
    settings = f"format = '{layout}', maximum_object_size = {most_bytes}, hive_partitioning = false"
    items = positional(f.read_json_objects(pattern_for(text.normalised(source, any_length=True)), raw(settings)), 1)
    return source.session.stage_numbered(sa.select(trimmed(sa.cast(items.c.c0, sa.String)).label("document")))


def documents_of(source: InputFile, around: int = 0) -> Relation:
    """The `place` and text of each whole `document` in a file. `around` is the number of levels above the examples."""
    json_bounds.check_document(source, around)
    # A byte of another encoding may take three in UTF-8.
    most_bytes = source.path.stat().st_size * (3 if source.options.encoding else 1) + 64
    try:
        return _staged(source, "unstructured", most_bytes)
    except QueryError as error:
        if source.suffix in _LINES_SUFFIXES:
            _read_lines(source)
        _parse(source)
        raise unreadable(source.name, error) from error


def _arrays(value: Any, path: str = "") -> list[str]:
    """The paths of the arrays of objects in a document, which are the likely places of its examples."""
    if isinstance(value, list):
        return [path] if path and value and isinstance(value[0], dict) else []
    inner = value.items() if isinstance(value, dict) else ()
    return [found for key, item in inner for found in _arrays(item, f"{path}.{key}" if path else key)]


def _offer(document: Any) -> str:
    found = _arrays(document)
    return f" It has arrays of objects at {quoted_listing(found, 8)}." if found else ""


def records(source: InputFile, path: str, *, optional: bool = False) -> Table | None:
    """The examples in the array at `path`, in each of a file's documents. None if it is `optional` and not there."""
    documents = documents_of(source, path.count(".") + 2)
    document = documents.c.document
    steps = paths.steps_in(source.session, Table(source.name, [Column("", document)]), document, path)
    return None if steps is None and optional else examples_in(source, documents, path, steps)


def _by_id(source: InputFile, whole: Expr) -> Table:
    """An object whose keys are ids, and whose values are examples or bare labels."""
    session, known = source.session, roles.header_names(source.options)
    entries = f.unnest(f.json_keys(whole)).label("id"), f.unnest(f.json_extract(whole, raw("'$.*'"))).label("value")
    found = session.stage_numbered(sa.select(*entries))
    keys = [key for (key,) in session.rows(paths.keys_of(found.c.value))]
    # For a task whose label is an object, those are examples only if each has a column's name in it.
    named = f.list_has_any(
        f.json_keys(found.c.value), f.list_value(*(it for it in keys if roles.plain_name(it) in known), "")
    )
    are_examples = keys and (source.options.shape is Shape.LABEL or session.one(sa.select(f.bool_and(named)))[0])
    own = found.c.value if are_examples else f.json_object("label", found.c.value)
    identity = f.json_object() if "id" in keys and are_examples else f.json_object("id", found.c.id)
    document = sa.cast(
        f.json_merge_patch(identity, f.coalesce(f.nullif(own, raw("'null'")), f.json_object())), sa.String
    )

    def locate(place: int) -> str:
        return f"key {quoted(session.one(sa.select(found.c.id).where(found.c.place == place)).id)}"

    return _table_of(source, session.stage(sa.select(found.c.place, document.label("document"))), locate)


def examples_in(source: InputFile, documents: Relation, path: str, steps: Sequence[paths.Step] | None) -> Table:
    """`steps` are those of `path`, or None where no document has it."""
    session, document = source.session, documents.c.document
    value = paths.value_at(document, *steps) if steps else sa.cast(sa.null(), sa.JSON)
    arrays = session.stage(sa.select(documents.c.place, value.label("items")))
    items = arrays.c["items"]
    if session.count(arrays) == 1 and session.first(
        sa.select(arrays.c.place).where(
            f.json_type(items) == "OBJECT",
            f.len(f.json_keys(items)) > constant(1),
            f.list_unique(f.json_type(items, "$.*")) == constant(1),
        )
    ):
        return _by_id(source, items)
    wrong = sa.select(arrays.c.place, f.json_type(items).label("kind")).where(
        ~f.coalesce(f.prefix(sa.cast(items, sa.String), "["), sa.false())
    )
    several = session.count(arrays) > 1
    if bad := session.first(wrong.order_by(arrays.c.place)):
        whole = session.one(sa.select(document).where(documents.c.place == bad.place)).document
        place = f"{source.name}, document {bad.place + 1}," if several else source.name
        try:
            offer = _offer(json.loads(whole))
        except json.JSONDecodeError as error:
            # DuckDB lets a trailing comma pass.
            raise EvalstoreError(f"{place} is not valid JSON at its line {error.lineno}: {error.msg}.") from None
        raise EvalstoreError(f"{place} has no array at {quoted(path)}, which {flag('--records')} names.{offer}")
    listed = sa.select(arrays.c.place, f.json_extract(items, raw("'$[*]'")).label("items")).subquery()
    number = f.generate_subscripts(listed.c["items"], constant(1)).label("item")
    example = sa.cast(f.unnest(listed.c["items"]), sa.String).label("document")
    examples = session.stage_numbered(sa.select(listed.c.place.label("within"), number, example))

    def locate(place: int) -> str:
        found = session.one(sa.select(examples.c.within, examples.c.item).where(examples.c.place == place))
        return f"document {found.within + 1}, " * several + f"item {found.item} of {quoted(path)}"

    return _table_of(source, examples, locate)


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

    try:
        documents = _staged(source, "array", limits.LINE_BYTES)
    except QueryError as error:
        json_bounds.check(source, 1, items_at=1)
        if source.path.stat().st_size <= _EXPLAINED_BYTES:
            _parse(source)
        raise unreadable(source.name, error) from error
    return _table_of(source, documents, locate)


def _names_a_column(source: InputFile, keys: Iterable[str]) -> bool:
    return not roles.header_names(source.options).isdisjoint(map(roles.plain_name, keys))


def _is_by_id(source: InputFile, document: dict[str, Any]) -> bool:
    """Lists are columns, unless the task's labels are lists. Lists of 0 and 1 are columns even then."""
    kinds = {type(it) if isinstance(it, list | dict) else str for it in document.values() if it is not None}
    if len(kinds) != 1 or _names_a_column(source, document):
        return False
    if kinds != {list}:
        return True
    shape = source.options.shape
    are_flags = len({len(it or ()) for it in document.values()}) == 1 and not any(
        isinstance(item, str) for it in document.values() for item in it or ()
    )
    return shape is not Shape.LABEL and not (shape is Shape.LABEL_SET and are_flags)


def _read_object(source: InputFile) -> Table:
    json_bounds.check_document(source, 1, items_at=2)
    document = _parse(source)
    if _is_by_id(source, document) and (len(document) > 1 or not _arrays(document)):
        return _by_id(source, documents_of(source, 1).c.document)
    rows = [list(it) if isinstance(it, dict) else None for it in document.values()]
    if rows and rows[0] and rows.count(rows[0]) == len(rows) > 1:  # As pandas writes a frame by default.
        document = {name: list(it.values()) for name, it in document.items()} | {"__index_level_0__": rows[0]}
    if not all(isinstance(values, list) for values in document.values()) or (len(document) == 1 and _arrays(document)):
        raise EvalstoreError(
            f"{source.name} is one JSON object.{_offer(document)} Name the array that holds the examples with "
            f"{flag('--records')}. Or give an array with an object for each example, as pandas writes with "
            "to_json(orient='records'), or an object of equally long lists."
        )
    return read_frame(source.session, source.name, document, source.options)


def read(source: InputFile) -> Table:
    with text.opened(source) as file:
        start = file.read(1 << 20).lstrip()
    if "\0" in start[:4]:
        text.head(source)  # Refuses it as UTF-16 that was read as UTF-8.
    first, _, rest = start.partition("\n")
    named_lines = source.suffix in _LINES_SUFFIXES and not re.match(r"\[\s*\{", start)
    if named_lines or (first.rstrip()[-1:] in "}]" and rest.lstrip()[:1] == first[:1]):
        return _read_lines(source)
    if start.startswith("["):
        return _read_array(source)
    # One line that holds no lists is JSON Lines with a single example.
    one_example = not (rest.strip() or re.search(r":\s*[\[{]", first)) and _names_a_column(
        source, re.findall(r'"([^"]*)"\s*:', first)
    )
    return _read_object(source) if start.startswith("{") and not one_example else _read_lines(source)
