"""Lists and arrays that are given as options, as in `ingest(truth=y, prediction=p)`."""

import itertools
from collections.abc import Mapping
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.readers.formats.memory import is_frame
from evalstore.text.wording import quoted

_COLUMN_OPTIONS = ("truth", "prediction", "id", "weight", "count", "score", "confidence", "cluster", "repeat")


def _is_data(value: Any) -> bool:
    """Whether an option holds a column's values, and not the names of columns."""
    return value is not None and not isinstance(value, str | int) and hasattr(value, "__len__")


def _named_columns(value: Any) -> dict[str, Any]:
    if not is_frame(value):
        return {}
    names = value if isinstance(value, Mapping) else getattr(value, "column_names", None) or value.columns
    return {str(name): value[name] for name in names}


def _check_indexes(columns: Mapping[str, Any]) -> None:
    """pandas would line up Series with the same labels in another order, and scikit-learn would not."""
    indexes = [(name, values.index) for name, values in columns.items() if hasattr(values, "iloc")]
    for (first, ours), (second, theirs) in itertools.combinations(indexes, 2):
        if len(ours) == len(theirs) and not ours.equals(theirs) and ours.isin(theirs).all():
            raise EvalstoreError(
                f"{quoted(first)} and {quoted(second)} have the same index in different orders. Match them by it with "
                ".reindex(), or by position with .to_numpy()."
            )


def as_table(given: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The data as one table, and the options with its columns' names in the data's place."""
    options, columns = dict(given), dict[str, Any]()
    for key in ("slice", "keep", "measure"):
        for name, values in (named := _named_columns(given.get(key))).items():
            if columns.setdefault(name, values) is not values and list(columns[name]) != list(values):
                raise EvalstoreError(f"Two options have a column {quoted(name)}, with other values. Rename one.")
        options |= {key: list(named)} if named else {}
    for key in _COLUMN_OPTIONS:
        if _is_data(value := given.get(key)):
            name = f"{key} (given)" if any(other.startswith(key) for other in columns) else key
            # A frame's columns are named after their classes, and may be in any order.
            if len(named := _named_columns(value)) > 1:
                columns |= {f"{name}:{label}": values for label, values in named.items()}
                options[key] = f"{name}:*"
            else:
                values = next(iter(named.values()), value)
                # A lone score keeps its own name, which may show that it is another class's.
                if key == "score" and isinstance(own := getattr(values, "name", None), str) and own:
                    name = f"{name} {own}"
                columns[name], options[key] = values, name
    _check_indexes(columns)
    return columns, options
