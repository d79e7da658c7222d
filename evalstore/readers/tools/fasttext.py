"""fastText's test files, and what its `predict` and `predict-prob` print."""

import re

import sqlalchemy as sa

from evalstore.columns import limits, lists, roles
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, InputFile, Table, first_row
from evalstore.db.sql import Expr, constant, each, f, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import text
from evalstore.readers.tools.base import ToolTable
from evalstore.text.flags import flag

_PREFIX = "__label__"
_LABELLED = re.compile(rf"(?:^|\s){_PREFIX}\S")
_PREDICTED = re.compile(rf"{_PREFIX}\S+(?:\s+(?:{_PREFIX}\S+|[\d.e+-]+))*")


def read(source: InputFile, start: str) -> Table | None:
    """As plain lines, since a sentence's words and commas could be taken for a header. A real header has no label."""
    first = start.lstrip().partition("\n")[0]
    is_text = "\0" not in start and not first.startswith(("{", "["))
    return text.read_lines(source) if is_text and _LABELLED.search(first) else None


def _labels(words: Expr) -> Expr:
    marked = only(words, lambda word: f.prefix(word, _PREFIX))
    return each(marked, lambda word: f.substr(word, constant(len(_PREFIX) + 1)))


def _test_file(given: ToolTable, words: Expr) -> Table:
    labels = _labels(words)
    truth = when(f.len(labels) > constant(0), lists.as_json(labels))
    if given.options.shape is Shape.LABEL:
        rows = given.table.stage(given.session, {"labels": f.list_unique(labels)})
        if bad := first_row(given.session, rows, rows.c.labels > constant(1)):
            raise EvalstoreError(
                f"{given.table.at(bad.place)}, has {bad.labels} labels. Give {flag('--task', 'multi-label')}."
            )
        truth = lists.item(labels, 1)
    sentence = f.array_to_string(only(words, lambda word: ~f.prefix(word, _PREFIX)), " ")
    # fastText's own test passes over a line with no label.
    return given.with_columns([Column("truth", truth), Column("text", sentence)], keep=("text",), skip_unlabelled=True)


def _probability(words: Expr, place: Expr) -> Expr:
    """The number after a label. fastText adds 0.00001 to each, so that a sure one is printed as 1.00001."""
    number = sa.try_cast(f.list_extract(words, place + constant(1)), sa.Double)
    return when(number > constant(1), constant(1.0), number)


def _number_column(name: str, number: Expr) -> Column:
    return Column(name, sa.cast(number, sa.String), number)


def _predictions(given: ToolTable, words: Expr, first: str) -> Table:
    labels, single = _labels(words), given.options.shape is Shape.LABEL
    columns = [Column("prediction", lists.item(labels, 1) if single else lists.as_json(labels))]
    if all(word.startswith(_PREFIX) for word in first.split()):
        return given.with_columns(columns)
    if given.options.score:
        found = sa.select(f.unnest(labels).label("name")).subquery()
        for (name,) in given.session.rows(sa.select(found).distinct().order_by(found.c.name).limit(limits.CLASSES)):
            columns.append(_number_column(f"p_{name}", _probability(words, f.list_position(words, _PREFIX + name))))
    if not single:
        return given.with_columns(columns)
    return given.with_columns(
        [*columns, _number_column("confidence", _probability(words, constant(1)))], confidence="confidence"
    )


def _truth_has_prefix(given: ToolTable) -> bool:
    truth = roles.find_truth(given.truths, given.options, own_file=True) if given.truths else None
    return truth is not None and any(_PREFIX in label for label in given.first(truth.text))


def adapt(given: ToolTable) -> Table | None:
    if not given.table.lines or not given.options.shape.is_labels:
        return None
    line = given.table.columns[0].text
    first = given.first(line)
    if 2 * sum(1 for line in first if _LABELLED.search(line)) <= len(first):
        return None
    words = lists.words_in(f.coalesce(trimmed(line), ""), r"[ \t\v\f]")
    # With no text, these are ordinary files of a label a line, and the labels stay as they are spelled.
    bare = all(len(line.split()) == 1 for line in first)
    if given.is_truth:
        return None if bare else _test_file(given, words)
    if not all(map(_PREDICTED.fullmatch, first)) or (bare and _truth_has_prefix(given)):
        return None
    return _predictions(given, words, first[0])
