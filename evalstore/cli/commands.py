"""The Typer app with every command on it. Importing it loads neither DuckDB nor SQLAlchemy."""

from evalstore.cli import ingest, truth, compare, scoring, diagnose, report, monitor, exchange, housekeeping  # isort: skip (--help lists commands in this order)
from evalstore.cli.shell import app

__all__ = ["app", "compare", "diagnose", "exchange", "housekeeping", "ingest", "monitor", "report", "scoring", "truth"]
