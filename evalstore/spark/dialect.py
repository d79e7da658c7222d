"""SQLAlchemy's queries as Spark spells them."""

from typing import Any

from sqlalchemy.engine.default import DefaultDialect
from sqlalchemy.ext.compiler import compiles
from sqlalchemy.sql import compiler

from evalstore.db.sql import hashed, trimmed
from evalstore.text.spelling import SPACES

# DuckDB's functions on lists, as Spark spells them.
_FUNCTIONS = {
    "list_value": "array({})",
    "list_extract": "try_element_at({})",
    "list_count": "array_size(array_compact({}))",
    "list_min": "array_min({})",
    "list_max": "array_max({})",
}


class _Compiler(compiler.SQLCompiler):
    def visit_function(self, func: Any, add_to_result_map: Any = None, **options: Any) -> str:
        if func.name in _FUNCTIONS:
            return _FUNCTIONS[func.name].format(self.process(func.clauses, **options))
        return super().visit_function(func, add_to_result_map, **options)

    def visit_try_cast(self, element: Any, **options: Any) -> str:
        return f"TRY_CAST({self.process(element.clause, **options)} AS {self.process(element.typeclause, **options)})"


class _Types(compiler.GenericTypeCompiler):
    def visit_VARCHAR(self, type_: Any, **options: Any) -> str:
        return "STRING"


class _Preparer(compiler.IdentifierPreparer):
    def __init__(self, dialect: Any) -> None:
        super().__init__(dialect, initial_quote="`", escape_quote="`")


class SparkDialect(DefaultDialect):
    name = "spark"
    statement_compiler = _Compiler
    type_compiler_cls = _Types
    preparer = _Preparer  # type: ignore[assignment]
    supports_native_boolean = True


@compiles(trimmed, SparkDialect.name)
def _trim(element: trimmed, compiler: _Compiler, **options: Any) -> str:
    spaces = "".join(f"\\u{ord(space):04x}" for space in SPACES)
    return f"nullif(btrim({compiler.process(element.clauses, **options)}, '{spaces}'), '')"


@compiles(hashed, SparkDialect.name)
def _hash(element: hashed, compiler: _Compiler, **options: Any) -> str:
    return f"CAST(xxhash64({compiler.process(element.clauses, **options)}) AS DECIMAL(20, 0))"
