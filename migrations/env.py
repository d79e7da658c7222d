"""Alembic's entry point. evalstore hands it a connection that is already inside a transaction."""

from alembic import context
from alembic.ddl.impl import DefaultImpl

connection = context.config.attributes["connection"]


class Impl(DefaultImpl):
    """Alembic knows a dialect by such a class."""

    __dialect__ = connection.dialect.name


context.configure(connection=connection, version_table="evalstore_version")
context.run_migrations()
