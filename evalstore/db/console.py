"""A user's own query."""

import duckdb

from evalstore.db.session import QueryError, Session
from evalstore.errors import EvalstoreError
from evalstore.results.base import Record, Rows


def run_query(session: Session, query: str) -> Rows[Record]:
    """The store is attached read-only. Allowing only SELECT also keeps a query from writing files beside it."""
    try:
        with session.driver() as driver:
            statements = driver.extract_statements(query)
            if [statement.type for statement in statements] != [duckdb.StatementType.SELECT]:
                raise EvalstoreError("sql is read-only: it runs one SELECT, DESCRIBE, SHOW or SUMMARIZE statement.")
            found = driver.sql(query)
            names: list[str] = []
            for name in found.columns:
                while name in names:
                    name += "_2"
                names.append(name)
            # Python has no zoned time without another package, and the store's own times are UTC.
            zoned = [str(kind) == "TIMESTAMP WITH TIME ZONE" for kind in found.types]
            if any(zoned):
                found = found.project(
                    ", ".join(f"timezone('UTC', #{n})" if z else f"#{n}" for n, z in enumerate(zoned, 1))
                )
            return Rows((Record(zip(names, row, strict=True)) for row in found.fetchall()), columns=names)
    except QueryError as error:
        raise EvalstoreError(f"{' '.join(str(error).split())} The views are run_metrics and class_metrics.") from error
