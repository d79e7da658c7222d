"""Small pieces of SQL that SQLAlchemy lacks, or that would go wrong if written plainly."""

import inspect
from collections.abc import Callable, Iterable
from typing import Any

import sqlalchemy as sa
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql.compiler import SQLCompiler
from sqlalchemy.sql.functions import FunctionElement

from evalstore.text.spelling import SPACES

Expr = sa.ColumnElement[Any]
Select = sa.Select[*tuple[Any, ...]]
Query = Select | sa.CompoundSelect[*tuple[Any, ...]]
Relation = sa.FromClause

f: Any = sa.func


def constant(value: float) -> Expr:
    """A number written into the query. The exponent makes DuckDB read a float as DOUBLE and not as DECIMAL."""
    text = f"{value:.17e}" if isinstance(value, float) else str(int(value))
    return sa.literal_column(f"({text})" if text.startswith("-") else text)


def double(value: Any) -> Expr:
    return sa.cast(value, sa.Double)


def divide(top: Any, bottom: Any) -> Expr:
    """The one division. 0/0 is null, where DuckDB would give a NaN that wins `max` and passes `> 0.9`."""
    return double(top).op("/", precedence=8, return_type=sa.Double)(f.nullif(double(bottom), constant(0)))


def remainder(total: Expr, part: Expr) -> Expr:
    """`total - part`, exactly 0 where only the rounding of summed weights is left."""
    return sa.case((total - part > total * constant(1e-13), total - part), else_=constant(0.0))


def when(condition: Expr, value: Any, otherwise: Any = None) -> Expr:
    return sa.case((condition, value), else_=otherwise)


def is_finite(value: Expr) -> Expr:
    # NaN sorts above every number, and not every engine has isfinite.
    return sa.and_(value.is_not(None), value.between(constant(-1.7e308), constant(1.7e308)))


def as_number(text: Expr) -> Expr:
    """With true as 1 and false as 0."""
    truth = sa.case((f.lower(text) == "true", 1.0), (f.lower(text) == "false", 0.0))
    return f.coalesce(sa.try_cast(text, sa.Double), sa.cast(truth, sa.Double))  # type: ignore[no-any-return]


def integers(values: Iterable[int]) -> Expr:
    return sa.literal_column(f"CAST([{', '.join(str(int(value)) for value in values)}] AS INTEGER[])")


def among(value: Expr, choices: Iterable[int]) -> Expr:
    """`value IN (...)`, with the range beside it so that DuckDB skips other runs' blocks.

    The numbers are parameters, so that a query is compiled once for all runs.
    """
    numbers = sorted(set(map(int, choices)))
    if not numbers:
        return sa.false()
    inside = value.between(numbers[0], numbers[-1])
    return inside if len(numbers) == numbers[-1] - numbers[0] + 1 else sa.and_(inside, value.in_(numbers))


class _Lambda(FunctionElement[Any]):
    inherit_cache = True


@compiles(_Lambda)
def _compile_lambda(element: _Lambda, compiler: SQLCompiler, **options: Any) -> str:
    *names, body = (compiler.process(clause, **options) for clause in element.clauses)
    return f"lambda {', '.join(names)}: {body}"


def _lambda(body: Callable[..., Any]) -> Expr:
    # The SQL variables take the Python parameters' names, so nested lambdas stay apart as they do in Python.
    names: list[Expr] = [sa.literal_column(f"_{name}") for name in inspect.signature(body).parameters]
    return _Lambda(*names, body(*names))


def each(items: Expr, body: Callable[..., Any]) -> Expr:
    """Map a list. `body` takes the item and, if it likes, its index from 1."""
    return f.list_transform(items, _lambda(body))  # type: ignore[no-any-return]


def only(items: Expr, body: Callable[..., Any]) -> Expr:
    """Filter a list, with a `body` as for `each`."""
    return f.list_filter(items, _lambda(body))  # type: ignore[no-any-return]


def fold(items: Expr, body: Callable[..., Any]) -> Expr:
    """Reduce a list that is not empty. `body` takes the result so far, at first the first item, and the next item."""
    return f.list_reduce(items, _lambda(body))  # type: ignore[no-any-return]


def total(items: Expr) -> Expr:
    return double(f.coalesce(f.list_sum(items), constant(0)))


def collect(value: Expr, *order: Expr) -> Any:
    """The `list` aggregate, in order."""
    return f.list(value).aggregate_order_by(*order)


class trimmed(FunctionElement[Any]):
    """Text without the white space around it, or null where nothing is left."""

    inherit_cache = True
    type = sa.String()


@compiles(trimmed)
def _compile_trim(element: trimmed, compiler: SQLCompiler, **options: Any) -> str:
    # `trim` copies and decodes every value. The tests before it pass over clean ones at a fraction of the cost.
    text = compiler.process(element.clauses, **options)
    may_be_spaced = f"{text} < '!' OR {text} > '~' OR CAST({text} AS VARCHAR)[-1] NOT BETWEEN '!' AND '~'"
    return f"CASE WHEN {may_be_spaced} THEN nullif(trim({text}, '{SPACES}'), '') ELSE {text} END"


class hashed(FunctionElement[Any]):
    """A 64-bit hash, in a type that can be summed. It differs between engines, and may between their versions."""

    inherit_cache = True


@compiles(hashed)
def _compile_hash(element: hashed, compiler: SQLCompiler, **options: Any) -> str:
    # Hashing again keeps the sum from being nearly linear in the parts.
    parts = [compiler.process(clause, **options) for clause in element.clauses]
    return f"hash({parts[0]})" if len(parts) == 1 else f"hash(hash({', '.join(parts)}))"


def text_literal(text: object) -> str:
    """For the few statements, such as ATTACH and COPY, that take no parameters."""
    return "'" + str(text).replace("'", "''") + "'"


def identifier(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def raw(sql: str) -> Expr:
    """SQL that holds no user text, such as a named argument."""
    return sa.literal_column(sql)
