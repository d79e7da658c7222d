"""Files that other tools write. Each format is one module, which knows the format by its structure.

A module has `read`, for a file that is no table as it stands, or `adapt`, for a table whose columns need explaining,
or both. Each gives None for what is not its format.
"""

from typing import Any

from evalstore.columns.table import InputFile, Table
from evalstore.errors import EvalstoreError
from evalstore.readers.tools import (
    annotations,
    fasttext,
    inspect_ai,
    kaggle,
    libsvm,
    lm_eval,
    mlflow,
    ms_marco,
    openai_batch,
    pipelines,
    prodigy,
    promptfoo,
    ranx,
    spacy,
)
from evalstore.readers.tools.base import ToolTable, start_of
from evalstore.text.flags import flag

# The first to know a file reads it, so those with the fewest marks of their own come last.
_FORMATS: list[Any] = [
    inspect_ai,
    lm_eval,
    promptfoo,
    openai_batch,
    mlflow,
    fasttext,
    libsvm,
    ranx,
    ms_marco,
    prodigy,
    spacy,
    pipelines,
    annotations,
    kaggle,
]


def register_format(format: object) -> None:
    """Make a module or an object with `read` or `adapt` known. It is asked before the built-in ones."""
    _FORMATS.insert(0, format)


def read_file(source: InputFile) -> Table | None:
    start = start_of(source)
    tables = (module.read(source, start) for module in _FORMATS if hasattr(module, "read"))
    return next(filter(None, tables), None)


def adapt(given: ToolTable) -> Table:
    """A table that --records or --columns has shaped is taken as it is."""
    tables = (module.adapt(given) for module in _FORMATS if hasattr(module, "adapt") and not given.table.shaped)
    table = next(filter(None, tables), given.table)
    if given.options.scorer and not given.is_truth and "scorer" not in table.defaults:
        raise EvalstoreError(
            f"{flag('--scorer')} is for the logs of lm-evaluation-harness and Inspect, and {table.name} is none."
        )
    return table
