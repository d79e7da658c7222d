"""What every result can do: become JSON, a data frame or a table in a notebook."""

import dataclasses
import itertools
import math
import operator
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Self, TypeVar, dataclass_transform

from evalstore.text.notes import Note
from evalstore.text.wording import shorten

T = TypeVar("T")
_SHOWN_ROWS = 3
_REPR_WIDTH = 240
# Beside each of these lists of sentences, JSON has a list of their codes.
_CODES = {"notes": "note_codes", "warnings": "warning_codes"}


@dataclass_transform(frozen_default=True, field_specifiers=(dataclasses.field,))
def result(cls: type[T]) -> type[T]:
    """A frozen dataclass that keeps the short repr of `Result`."""
    return dataclasses.dataclass(frozen=True, repr=False)(cls)


class Record(Mapping[str, Any]):
    """A frozen mapping whose keys are also attributes: `row["f1"]` or `row.f1`."""

    __slots__ = ("_values",)

    def __init__(self, values: Mapping[str, Any] | Iterable[tuple[str, Any]] = (), /, **more: Any) -> None:
        self._values = dict(values, **more)

    def __getitem__(self, key: str) -> Any:
        return self._values[key]

    def __getattr__(self, key: str) -> Any:
        if key.startswith("_") or key not in self._values:
            raise AttributeError(key)
        return self._values[key]

    def __iter__(self) -> Iterator[str]:
        return iter(self._values)

    def __len__(self) -> int:
        return len(self._values)

    def __hash__(self) -> int:
        return hash(frozenset(self._values))

    def __repr__(self) -> str:
        return repr(self._values)


def _public(value: Any) -> dict[str, Any]:
    return {field.name: getattr(value, field.name) for field in dataclasses.fields(value) if field.repr}


def _brief(value: Any) -> str:
    if isinstance(value, float):
        return f"{value:.4g}"
    if isinstance(value, tuple | Mapping):
        return f"<{len(value):,}>"
    if isinstance(value, Result):
        return f"<{getattr(value, 'name', type(value).__name__)}>"
    return value.isoformat(timespec="minutes") if isinstance(value, datetime) else shorten(repr(value), 60)


def plain(value: Any) -> Any:
    """`value` in the types that JSON has. Whatever is undefined or infinite is None."""
    if isinstance(value, Note):
        return value.with_flags
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        fields = _public(value)
        codes = {key: [note.code for note in fields[name]] for name, key in _CODES.items() if name in fields}
        return {name: plain(item) for name, item in fields.items()} | codes
    if isinstance(value, list | tuple):
        return [plain(item) for item in value]
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return str(value)


class Result:
    """Base of everything that a `Store` method returns."""

    def __repr__(self) -> str:
        """The first fields that hold anything, with the size of each table in its place."""
        parts = [
            f"{name}={_brief(value)}" for name, value in self._repr_fields().items() if value not in (None, (), {})
        ]
        fitting = sum(width <= _REPR_WIDTH for width in itertools.accumulate(len(part) + 2 for part in parts))
        return f"{type(self).__name__}({', '.join(parts[:fitting] + ['...'] * (fitting < len(parts)))})"

    def __str__(self) -> str:
        """What the command prints."""
        from evalstore.interface.terminal import as_text

        return as_text(self)

    def _repr_fields(self) -> dict[str, Any]:
        return _public(self)

    def to_dict(self) -> Any:
        """The result as `--format json` prints it."""
        return plain(self)

    def to_rows(self) -> list[dict[str, Any]]:
        """The main table, flat, as `--format csv` prints it."""
        return [flatten(plain(self))]

    def columns(self) -> list[str]:
        """The keys of `to_rows`, which a query knows even where it has no rows."""
        return list(next(iter(self.to_rows()), ()))

    def to_pandas(self) -> Any:
        import pandas

        return pandas.DataFrame(self.to_rows())

    def to_polars(self) -> Any:
        import polars

        return polars.DataFrame(self.to_rows(), infer_schema_length=None)

    def _notebook_tables(self) -> list[list[dict[str, Any]]]:
        return [self.to_rows()]

    def _repr_html_(self) -> str:
        from evalstore.text.templating import render

        return render("notebook.html", tables=self._notebook_tables(), notes=getattr(self, "notes", ()))


class Rows(Result, tuple[T, ...]):
    """A table of results or records: a tuple that also converts to a data frame."""

    notes: tuple[Note, ...]
    _columns: tuple[str, ...]

    def __new__(cls, rows: Iterable[T] = (), notes: Iterable[Note] = (), columns: Iterable[str] = ()) -> Self:
        table = super().__new__(cls, rows)
        vars(table).update(notes=tuple(notes), _columns=tuple(columns))
        return table

    def __setattr__(self, name: str, value: Any) -> None:
        raise dataclasses.FrozenInstanceError(f"cannot assign to field {name!r}")

    def columns(self) -> list[str]:
        return super().columns() or list(self._columns)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and tuple(self) == tuple(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash(tuple(self))

    def __repr__(self) -> str:
        more = [f"... {len(self) - _SHOWN_ROWS:,} more"] if len(self) > _SHOWN_ROWS else []
        return "[" + ",\n ".join([*map(repr, self[:_SHOWN_ROWS]), *more]) + "]"

    def to_rows(self) -> list[dict[str, Any]]:
        rows = [flatten(plain(row)) for row in self]
        columns = dict.fromkeys(key for row in rows for key in row)
        return [{key: row.get(key) for key in columns} for row in rows]


def with_keywords(value: Any) -> Any:
    """A result whose notes and warnings name Python's keywords. Parts that name no flag are not copied."""
    if isinstance(value, Note):
        return value.with_keywords()
    if isinstance(value, Rows):
        rows, notes = tuple(map(with_keywords, value)), tuple(map(with_keywords, value.notes))
        is_same = all(map(operator.is_, (*rows, *notes), (*value, *value.notes)))
        return value if is_same else Rows(rows, notes, value._columns)
    if not (isinstance(value, Result) and dataclasses.is_dataclass(value)):
        return value
    changed = {}
    for name, old in _public(value).items():
        if isinstance(old, Result):
            if (new := with_keywords(old)) is not old:
                changed[name] = new
        elif name in _CODES and any(note != note.template for note in old):
            changed[name] = tuple(map(with_keywords, old))
    return dataclasses.replace(value, **changed) if changed else value


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """Give each metric, tag and kept value a column of its own."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat |= {name if key == "metrics" else f"{key}.{name}": item for name, item in value.items()}
        elif isinstance(value, list) and value and isinstance(value[0], Mapping):
            continue  # A table inside a row has no flat form.
        elif key not in ("notes", *_CODES.values()) or not isinstance(value, list):
            flat[key] = "; ".join(map(str, value)) if isinstance(value, list) else value
    return flat
