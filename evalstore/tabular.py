"""What every result can do: become JSON, a data frame or a table in a notebook."""

import dataclasses
import math
from collections.abc import Iterable, Iterator, Mapping, Sequence
from datetime import date, datetime, time
from decimal import Decimal
from typing import Any, Generic, TypeVar, overload

T = TypeVar("T")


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


def plain(value: Any) -> Any:
    """`value` in the types that JSON has. Whatever is undefined or infinite is None."""
    if value is None or isinstance(value, bool | int | str):
        return value
    if isinstance(value, float | Decimal):
        return float(value) if math.isfinite(value) else None
    if isinstance(value, Mapping):
        return {str(key): plain(item) for key, item in value.items()}
    if dataclasses.is_dataclass(value):
        return {field.name: plain(getattr(value, field.name)) for field in dataclasses.fields(value) if field.repr}
    if isinstance(value, list | tuple | Rows):
        return [plain(item) for item in value]
    if isinstance(value, datetime | date | time):
        return value.isoformat()
    return str(value)


class Result:
    """Base of everything that a `Store` method returns."""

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
        from evalstore.templating import render

        return render("notebook.html", tables=self._notebook_tables(), notes=getattr(self, "notes", ()))


class Rows(Result, Sequence[T], Generic[T]):
    """A frozen list of runs or records."""

    def __init__(self, rows: Iterable[T] = (), notes: Iterable[str] = (), columns: Iterable[str] = ()) -> None:
        self._rows = tuple(rows)
        self._notes = tuple(notes)
        self._columns = tuple(columns)

    def columns(self) -> list[str]:
        return super().columns() or list(self._columns)

    @property
    def notes(self) -> tuple[str, ...]:
        return self._notes

    @overload
    def __getitem__(self, index: int) -> T: ...
    @overload
    def __getitem__(self, index: slice) -> Sequence[T]: ...
    def __getitem__(self, index: int | slice) -> T | Sequence[T]:
        return self._rows[index]

    def __len__(self) -> int:
        return len(self._rows)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Sequence) and self._rows == tuple(other)

    def __repr__(self) -> str:
        return repr(list(self._rows))

    def to_rows(self) -> list[dict[str, Any]]:
        rows = [flatten(plain(row)) for row in self._rows]
        columns = dict.fromkeys(key for row in rows for key in row)
        return [{key: row.get(key) for key in columns} for row in rows]


def flatten(row: Mapping[str, Any]) -> dict[str, Any]:
    """Give each metric, tag and kept value a column of its own."""
    flat: dict[str, Any] = {}
    for key, value in row.items():
        if isinstance(value, Mapping):
            flat |= {name if key == "metrics" else f"{key}.{name}": item for name, item in value.items()}
        elif key != "notes" or not isinstance(value, list):
            flat[key] = "; ".join(map(str, value)) if isinstance(value, list) else value
    return flat
