"""Alembic migrations of the store. They import no product code."""
