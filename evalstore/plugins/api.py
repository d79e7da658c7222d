"""What a plug-in may import. docs/appendix/plugins.md shows how these are used."""

from evalstore.columns.labels import Labels
from evalstore.columns.roles import truth_and_prediction
from evalstore.columns.staging import Input, MatchRules
from evalstore.columns.table import Column
from evalstore.db.catalog import Class
from evalstore.db.sql import constant, divide, double, f
from evalstore.metrics.registry import Capability, Kind, Metric, register_metric
from evalstore.readers.tools import register_format
from evalstore.readers.tools.base import ToolTable
from evalstore.tasks import register_task
from evalstore.tasks.base import ItemTask, match_items
from evalstore.tasks.rows import FoundColumns, item_rows

__all__ = [
    "Capability",
    "Class",
    "Column",
    "FoundColumns",
    "Input",
    "ItemTask",
    "Kind",
    "Labels",
    "MatchRules",
    "Metric",
    "ToolTable",
    "constant",
    "divide",
    "double",
    "f",
    "item_rows",
    "match_items",
    "register_format",
    "register_metric",
    "register_task",
    "truth_and_prediction",
]
