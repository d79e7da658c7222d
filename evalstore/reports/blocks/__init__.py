"""What each result shows as text. Each module registers its results with `blocks_of`."""

from evalstore.reports.blocks import compare, diagnose, exchange, monitor, report, runs, scoring, truth
from evalstore.reports.blocks.base import Grid, Line, blocks_of

__all__ = [
    "Grid",
    "Line",
    "blocks_of",
    "compare",
    "diagnose",
    "exchange",
    "monitor",
    "report",
    "runs",
    "scoring",
    "truth",
]
