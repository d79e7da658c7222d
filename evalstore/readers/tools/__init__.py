"""Files that other tools write. Each format is one module, which knows the format by its structure.

A module has `read`, for a file that is no table as it stands, or `adapt`, for a table whose columns need explaining,
or both. Each gives None for what is not its format.
"""

from types import ModuleType

from evalstore.readers.table import InputFile, Table
from evalstore.readers.tools import fasttext
from evalstore.readers.tools.base import ToolTable, start_of

_FORMATS: tuple[ModuleType, ...] = (fasttext,)


def read_file(source: InputFile) -> Table | None:
    start = start_of(source)
    tables = (module.read(source, start) for module in _FORMATS if hasattr(module, "read"))
    return next(filter(None, tables), None)


def adapt(given: ToolTable) -> Table:
    tables = (module.adapt(given) for module in _FORMATS if hasattr(module, "adapt"))
    return next(filter(None, tables), given.table)
