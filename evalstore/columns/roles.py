"""Which column holds the truth, the prediction, the id and the rest."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import lru_cache

from evalstore.columns import paths
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape
from evalstore.columns.table import Column, Table
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.spelling import clean
from evalstore.text.wording import listing, nearest, quoted, quoted_listing, shorten

SIDES = ("truth", "prediction")
# How many of a table's columns or paths an error lists, and how much of a value.
_LISTED = 12
_PATHS = 60
_SAMPLE_WIDTH = 24
# Columns with such names have no role, but can show that two files' rows are in different orders.
LIKE_AN_ID = re.compile(r"(id|idx|index|key|name|file|path|image|img|url|text|sentence)$")

ROW_NUMBER = re.compile(r"index|idx|level_0|row(_?(id|idx|index|num|number|no))?")


@lru_cache(maxsize=1 << 15)
def plain_name(name: str) -> str:
    """A header without its case and spacing, so that `True Label ` is `true_label`."""
    return re.sub(r"[\s._-]+", "_", clean(name).casefold()).strip("_")


@dataclass(frozen=True)
class Role:
    what: str
    flag: str
    # Names separated by spaces. The `rarer` ones are tried only where no `common` one is there.
    common: str
    rarer: str = ""

    def names(self) -> list[str]:
        return f"{self.common} {self.rarer}".split()


TRUTH = Role(
    "truth",
    flag("--truth"),
    "truth y_true true_label label gold target actual obs",
    "ground_truth gold_label actual_label true_class labels true_labels gold_labels targets true_tags tags ner_tags",
)
PREDICTION = Role(
    "prediction",
    flag("--prediction"),
    "prediction y_pred pred predicted pred_label",
    "predicted_label pred_class predicted_class predictions preds pred_labels predicted_labels pred_tags "
    "predicted_tags",
)
ID = Role("id", flag("--id"), "id example_id")
TOKENS = Role("tokens", flag("--keep"), "tokens", "words")
TEXT = Role("text", flag("--keep"), "text", "sentence")
SENTENCE = Role(
    "sentence",
    flag("--id"),
    "sentence_id sent_id sentence_idx sentence_index sentence_no sentence_number sentence_# sentence",
)
QUERY = Role("query", flag("--id"), "query_id qid user_id userid topic_id", "query user topic")
ITEM = Role("item", flag("--item"), "item_id itemid doc_id docid docno corpus_id document_id", "item doc document")
GRADE = Role("relevance", flag("--truth"), "relevance rel grade relevant rating", "label truth target gold y_true")
SCORE = Role("score", flag("--score"), "score")
RANK = Role("rank", flag("--rank"), "rank")
DISTANCE = Role("distance", flag("--rank"), "distance dist")
ALL = (TRUTH, PREDICTION, ID, TOKENS, TEXT, QUERY, ITEM, GRADE, SCORE, RANK)


def header_names(options: IngestOptions) -> set[str]:
    """The names that would show a row to be the header."""
    roles = [TRUTH, PREDICTION, ID, *([QUERY, ITEM, GRADE, SCORE, RANK] if options.shape is Shape.RANKING else [])]
    return {name for role in roles for name in role.names()} | set(map(plain_name, options.named_columns))


def _columns(table: Table) -> str:
    """What an error says a table does have."""
    if table.headless:
        return (
            f"It has no header; {flag('--columns')} names the columns of such a file, and {flag('--task', 'spans')} "
            "reads CoNLL tags."
        )
    names, found = [column.name for column in table.named], paths.samples(table)
    shown = {path: quoted(shorten(value, _SAMPLE_WIDTH)) if value else "empty" for path, value in found.items()}
    if set(found) - set(names):
        return f"Its paths are {listing((f'{quoted(path)} ({value})' for path, value in shown.items()), _PATHS)}."
    values = f", with values such as {listing(list(shown.values())[:_LISTED], _LISTED)}" if any(found.values()) else ""
    return f"Its columns are {quoted_listing(names, _LISTED)}{values}."


def lookup(table: Table, name: str) -> Column | None:
    """The column that a user means by `name`. An unnamed first column answers to `index`."""
    exact = [column for column in table.columns if clean(column.name) == clean(name)]
    found = exact or [column for column in table.named if plain_name(column.name) == plain_name(name)]
    if len(found) > 1:
        raise EvalstoreError(f"{table.name} has {len(found)} columns named {quoted(name)}. Rename all but one.")
    return found[0] if found else table.index if name == "index" else None


def named(table: Table, name: str, named_by: str) -> Column:
    column = lookup(table, name)
    if column is None:
        known = list(dict.fromkeys([*(column.name for column in table.named), *paths.samples(table)]))
        hint = nearest(name, known) if len(known) > _LISTED else ""
        raise EvalstoreError(
            f"{table.name} has no column {quoted(name)}, which {named_by} names.{hint} {_columns(table)}"
        )
    return column


def matching(
    table: Table, pattern: str, named_by: str, taken: Iterable[Column | None] = ()
) -> list[tuple[str, Column]]:
    """The columns that `PREFIX*` stands for, each with the rest of its name."""
    prefix, used = pattern.removesuffix("*"), set(taken)
    found = [
        (clean(column.name)[len(prefix) :], column)
        for column in table.named
        if clean(column.name).casefold().startswith(prefix.casefold()) and column not in used
    ]
    if not found:
        raise EvalstoreError(f"{table.name} has no column that matches {named_by} {quoted(pattern)}. {_columns(table)}")
    return found


def find(table: Table, role: Role, given: str | None = None, taken: Sequence[Column | None] = ()) -> Column | None:
    """The column for a role, or None. Two candidates are an error."""
    if given is not None:
        return named(table, given, role.flag)
    for names in (role.common.split(), role.rarer.split()):
        found = [column for column in table.named if plain_name(column.name) in names and column not in taken]
        if len(found) > 1:
            raise EvalstoreError(
                f"{table.name} has more than one column that could be the {role.what}: "
                f"{quoted_listing(column.name for column in found)}. Choose one with {role.flag}. {_columns(table)}"
            )
        if found:
            return found[0]
    return None


def missing(table: Table, role: Role, options: IngestOptions | None = None) -> EvalstoreError:
    remedy = f"Name it with {role.flag}"
    if options and options.truth_file is None:
        remedy += f", or give {flag('--truth-file')}" if role is TRUTH else ""
    elif options and options.id is None and len(table.named) > 1 and find(table, ID) is None:
        remedy += f", and the id column, if there is one, with {flag('--id')}"
    if len(table.named) == 1:
        remedy += "; if the file is one label a line with no header, give it the ending .txt"
    return EvalstoreError(f"{table.name} has no column that looks like the {role.what}. {remedy}. {_columns(table)}")


def require(table: Table, role: Role, given: str | None = None) -> Column:
    column = find(table, role, given)
    if column is None:
        raise missing(table, role)
    return column


def row_numbers(table: Table, options: IngestOptions) -> Column | None:
    """A column that is named as if it numbered the rows, and that no option puts to another use."""
    taken = set(map(plain_name, options.named_columns))
    found = (it for it in table.named if ROW_NUMBER.fullmatch(name := plain_name(it.name)) and name not in taken)
    return None if options.insist or options.spark else next(found, None)


def likely_ids(run: Table, truths: Table, options: IngestOptions) -> list[tuple[Column, Column]]:
    """The columns that both files have, and that are named like an id although nothing says that they are one."""
    theirs = {plain_name(column.name): column for column in truths.named}
    taken = [plain_name(name) for name in (options.truth, options.prediction) if name]
    return [
        (column, theirs[name])
        for column in run.named
        if (name := plain_name(column.name)) in theirs and name not in taken and LIKE_AN_ID.search(name)
    ]


def assigned(table: Table, options: IngestOptions) -> list[Column | None]:
    """The columns that options have given a role other than truth, prediction or a class's score."""
    names = [
        options.id,
        options.weight,
        options.count,
        options.confidence,
        options.cluster,
        options.repeat,
        *options.slice,
        *options.keep,
        *options.measure,
        *options.splitting_columns,
        *table.runs_by,
    ]
    return [find(table, ID) if options.id is None else None, *(lookup(table, name) for name in names if name)]


def _claimed(table: Table, options: IngestOptions, other: str | None) -> list[Column | None]:
    names = [other, options.weight, options.count, options.confidence, *options.score]
    return [lookup(table, name) for name in names if name]


def find_truth(table: Table, options: IngestOptions, *, own_file: bool) -> Column | None:
    if table.headless:
        return table.columns[0] if own_file else None
    claimed = [] if own_file else _claimed(table, options, options.prediction)
    return find(table, TRUTH, options.truth, claimed)


def find_prediction(table: Table, options: IngestOptions, truth: Column | None) -> Column | None:
    """`truth` may be a column of another table."""
    if table.headless:
        return table.columns[0]
    column = find(table, PREDICTION, options.prediction, [truth, *_claimed(table, options, None)])
    if column is not None and column is truth:
        raise EvalstoreError(f"{table.name}: the column {quoted(column.name)} can't be both truth and prediction.")
    if column is None and truth not in table.columns:
        # A submission repeats the solution's header. Beside other columns, such a one may be a copy of the truth.
        identity = find(table, ID, options.id)
        splitting = [lookup(table, name) for name in (*options.splitting_columns, *table.runs_by)]
        rest = [other for other in table.named if other not in (identity, *splitting)]
        likely = [*TRUTH.names(), plain_name(truth.name) if truth else ""]
        if len(rest) == 1 and plain_name(rest[0].name) in likely:
            return rest[0]
    return column


def truth_and_prediction(run: Table, truths: Table | None, options: IngestOptions) -> tuple[Column, Column]:
    truth = find_truth(truths or run, options, own_file=truths is not None)
    if truth is None:
        raise missing(truths or run, TRUTH, options)
    prediction = find_prediction(run, options, truth)
    if prediction is None:
        raise missing(run, PREDICTION, options)
    return truth, prediction
