"""Alembic's entry point. evalstore hands it a connection that is already inside a transaction."""

from alembic import context

context.configure(connection=context.config.attributes["connection"], version_table="evalstore_version")
context.run_migrations()
