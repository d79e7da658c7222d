"""Data frames, arrays and lists, and the .npy files that hold arrays. No frame library is imported here."""

import itertools
import json
import math
import sys
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from datetime import UTC, datetime, time
from decimal import Decimal
from typing import Any

import numpy as np
import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, InputFile, Table, no_rows, unreadable
from evalstore.db.session import QueryError, Session
from evalstore.db.sql import each, f
from evalstore.errors import EvalstoreError
from evalstore.readers import wide
from evalstore.readers.formats.typed import registered, registered_columns, typed_column
from evalstore.text.wording import listing


def _jsonable(value: Any) -> Any:
    if isinstance(value, np.ndarray | np.floating) and value.dtype in (np.float16, np.float32):
        value = value.astype(np.float32).astype(str).astype(np.float64)  # As they print: 0.7, and not 0.69999999.
    if hasattr(value, "tolist"):
        return value.tolist()
    return list(value) if isinstance(value, set | frozenset) else str(value)


def cell_text(value: Any) -> str | None:
    """A Python value, spelled as the same value from a typed file is."""
    if value is None or isinstance(value, str):
        return None if value is None else str.__str__(value)
    if isinstance(value, bool | np.bool_):
        return "true" if value else "false"
    if isinstance(value, float | np.floating):
        whole = abs(float(value)) < 1e18 and float(value).is_integer()
        return None if math.isnan(value) else str(int(value) if whole else value)
    if isinstance(value, list | tuple | set | frozenset | dict | np.ndarray):
        return json.dumps(value, default=_jsonable, ensure_ascii=False)
    if isinstance(value, bytes | memoryview):
        return bytes(value).decode(errors="backslashreplace")
    if type(value).__name__ in ("NAType", "NaTType"):
        return None
    if isinstance(value, Decimal):
        if value.is_nan():
            return None
        return f"{value.to_integral_value() if value == value.to_integral_value() else value:f}"
    if isinstance(value, datetime) and value.tzinfo is not None:
        return f"{value.astimezone(UTC):%Y-%m-%d %H:%M:%S.%f}".rstrip("0").rstrip(".") + "+00"
    if isinstance(value, datetime) and value.time() == time():
        return str(value.date())
    return cell_text(value.tolist()) if hasattr(value, "tolist") else str(value)


def _texts(values: Iterable[Any]) -> np.ndarray:
    return np.array([cell_text(value) for value in values], dtype=object)


def _as_array(name: str, values: Any) -> np.ndarray:
    """Numbers as they are, in one or two dimensions. Anything else as text."""
    if str(getattr(values, "dtype", "")).lower() in ("float16", "float32"):
        values = np.asarray(values)  # A list would widen 0.7 to 0.69999999.
    elif hasattr(values, "to_pylist"):
        values = values.to_pylist()
    elif hasattr(values, "to_list"):
        values = values.to_list()
    elif hasattr(values, "toarray"):
        values = values.toarray()
    elif hasattr(values, "__array__"):
        values = np.asarray(values)
    if isinstance(values, np.ndarray):
        values = values[:, 0] if values.ndim == 2 and values.shape[1] == 1 else values
        if values.ndim in (1, 2) and values.dtype.kind in "biuf":
            return np.asarray(values, np.float32 if values.dtype == np.float16 else values.dtype.newbyteorder("="))
        if values.ndim == 0 or values.ndim > 2:
            raise EvalstoreError(f"{name} has {values.ndim} dimensions. Give one value, or one row, for each example.")
    if isinstance(values, str | Mapping | set) or not isinstance(values, Iterable):
        raise EvalstoreError(f"{name} must be a list or an array, with one value for each example.")
    return _texts(values)


def _is_float_matrix(array: np.ndarray) -> bool:
    return array.ndim == 2 and array.dtype.kind == "f"


def _as_printed(matrix: np.ndarray) -> np.ndarray:
    """Single-precision numbers as the doubles that they print as, so that 0.7 still reaches a threshold of 0.7.

    The engine would take each through text, which is most of the work on a matrix of scores.
    """
    if matrix.dtype != np.float32:
        return matrix.astype(np.float64, copy=False)
    doubles = np.empty(matrix.shape)
    step = max(1, 50_000 // matrix.shape[1])
    with np.errstate(all="ignore"):  # Zeros, infinities and NaN find no shorter spelling, and stay as they are.
        for start in range(0, len(matrix), step):
            singles, found = matrix[start : start + step], doubles[start : start + step]
            found[:] = exact = singles.astype(np.float64)
            scale = 10.0 ** (8 - np.floor(np.log10(np.abs(exact))))
            for _ in range(4):  # Nine significant digits always do, and six are the fewest that can be needed.
                rounded = np.rint(exact * scale) / scale
                np.copyto(found, rounded, where=rounded.astype(np.float32) == singles)
                scale /= 10
    return doubles


def columns_from(session: Session, name: str, data: Sequence[tuple[str, Any]]) -> list[Column]:
    """Named lists and arrays as columns. A matrix becomes one column of lists."""
    arrays = [_as_array(column or name, values) for column, values in data]
    if len({len(array) for array in arrays}) > 1:
        sizes = listing(f"{column} has {len(array):,}" for (column, _), array in zip(data, arrays, strict=True))
        raise EvalstoreError(f"{name}: the columns differ in length: {sizes} values. Give one for each example.")
    if not arrays or not arrays[0].size:
        raise no_rows(name)
    plain = [array for array in arrays if not _is_float_matrix(array)]
    vectors = [np.ascontiguousarray(part) for array in plain for part in (array.T if array.ndim == 2 else [array])]
    named = {f"c{index}": vector for index, vector in enumerate(vectors)}
    # The thousand columns of a matrix of scores need no expression each, which would take long to build and plan.
    matrices = {
        index: {f"m{index}_{place}": vector for place, vector in enumerate(np.ascontiguousarray(_as_printed(array).T))}
        for index, array in enumerate(arrays)
        if _is_float_matrix(array)
    }
    values, kinds = registered(session, named | {n: v for matrix in matrices.values() for n, v in matrix.items()})
    parts = (typed_column("", values[index], kinds[index][1]) for index in range(len(named)))
    doubles = iter(values[len(named) :])
    columns = []
    for index, ((column, _), array) in enumerate(zip(data, arrays, strict=True)):
        if array.ndim == 1:
            columns.append(replace(next(parts), name=column))
            continue
        if index in matrices:
            numbers = f.list_value(*itertools.islice(doubles, array.shape[1]))
            texts = each(numbers, lambda number: typed_column("", number, "DOUBLE").text)
        else:
            numbers, texts = None, f.list_value(*(next(parts).text for _ in range(array.shape[1])))
        columns.append(Column(column, sa.cast(f.to_json(texts), sa.String), typed_numbers=numbers))
    return columns


class _Stream:
    """Shows DuckDB only the Arrow stream of a frame, which it reads without pyarrow."""

    def __init__(self, frame: Any) -> None:
        self._frame = frame

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self._frame.__arrow_c_stream__(requested_schema)


def is_frame(value: Any) -> bool:
    return (
        isinstance(value, Mapping)
        or (hasattr(value, "__arrow_c_stream__") and hasattr(value, "schema"))
        or _is_pandas(value)
    )


def _is_pandas(value: Any) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame)


def _pandas_columns(session: Session, frame: Any) -> list[Column]:
    pandas = sys.modules["pandas"]
    if any(level is not None for level in frame.index.names):
        frame = frame.reset_index(drop=all(level in frame.columns for level in frame.index.names))
    elif not frame.index.equals(pandas.RangeIndex(len(frame))):
        frame = frame.reset_index(drop=True).assign(__index_level_0__=frame.index.to_flat_index())
    names = [str(name) for name in frame.columns]
    frame = frame.set_axis([f"c{index}" for index in range(len(names))], axis=1)
    for name in frame.columns:
        values = frame[name]
        # DuckDB takes an object column's type from a sample, and would round a later 2.5 to fit.
        if values.dtype == object and pandas.api.types.infer_dtype(values) != "string":
            frame[name] = pandas.Series(_texts(values), index=frame.index, dtype=object)
        elif values.dtype == np.float16:
            frame[name] = values.astype(np.float32)
    in_arrow = any(getattr(dtype, "storage", None) == "pyarrow" for dtype in frame.dtypes)
    # Text that pandas keeps in Arrow is read in place that way, and turned into Python objects otherwise.
    return registered_columns(session, _Stream(frame.reset_index(drop=True)) if in_arrow else frame, names)


def _without_unused(frame: Any, options: IngestOptions) -> Any:
    """A wide frame without the columns that nothing reads."""
    if not (isinstance(frame, Mapping) or _is_pandas(frame) or hasattr(frame, "select")):
        return frame
    names = list(frame if isinstance(frame, Mapping) else getattr(frame, "column_names", None) or frame.columns)
    places = wide.needed([str(name) for name in names], options)
    if len(places) == len(names):
        return frame
    if isinstance(frame, Mapping):
        return {names[place]: frame[names[place]] for place in places}
    if _is_pandas(frame):
        return frame.iloc[:, places]
    return frame.select(places) if hasattr(frame, "column_names") else frame[:, places]


def read_frame(session: Session, name: str, frame: Any, options: IngestOptions) -> Table:
    frame = _without_unused(frame, options)
    try:
        if isinstance(frame, Mapping):
            return Table(name, columns_from(session, name, [(str(key), value) for key, value in frame.items()]))
        if _is_pandas(frame):
            if frame.empty:
                raise no_rows(name)
            return Table(name, _pandas_columns(session, frame))
        if hasattr(frame, "read_all"):  # A reader gives its batches only once.
            frame = frame.read_all()
        # DuckDB would rename the second of `Label` and `label`.
        names = getattr(frame.schema, "names", None)
        return Table(name, registered_columns(session, _Stream(frame), names() if callable(names) else names))
    except QueryError as error:
        raise unreadable(name, error) from error


def read_npy(source: InputFile) -> Table:
    try:
        array = np.load(source.path, allow_pickle=False, mmap_mode="r")
    except (ValueError, EOFError) as error:
        if "object" in str(error).lower() or "pickle" in str(error).lower():
            raise EvalstoreError(
                f"{source.name} holds pickled Python objects, which can run code and are never loaded. "
                "Save numbers or text, as with numpy.save(path, array.astype(str))."
            ) from None
        raise unreadable(source.name, error) from error
    fields = array.dtype.names
    data = [(field, array[field]) for field in fields] if fields else [("", array)]
    return Table(source.name, columns_from(source.session, source.name, data), headless=not fields)
