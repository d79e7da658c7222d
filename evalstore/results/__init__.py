"""What `Store` returns. Attributes are the JSON keys; fields without a repr serve the pages only."""

from evalstore.results.base import Record, Result, Rows
from evalstore.results.compare import (
    ClassDifference,
    Comparison,
    ConfusionChange,
    Difference,
    Group,
    Member,
    Pair,
    RunComparison,
    SliceDifference,
    Verdict,
    Whole,
)
from evalstore.results.examples import Example
from evalstore.results.monitor import (
    Batch,
    BatchFile,
    BatchSeries,
    Change,
    Check,
    GateEntry,
    Health,
    History,
    Move,
    Point,
    Rule,
    Series,
    Status,
)
from evalstore.results.report import Report
from evalstore.results.runs import Demo, IngestedRun, Run, ScoredRun, Written
from evalstore.results.scoring import Confusion, Metrics, OperatingPoint, Slice, Thresholds
from evalstore.text.notes import Note

__all__ = [
    "Batch",
    "BatchFile",
    "BatchSeries",
    "Change",
    "Check",
    "ClassDifference",
    "Comparison",
    "Confusion",
    "ConfusionChange",
    "Demo",
    "Difference",
    "Example",
    "GateEntry",
    "Group",
    "Health",
    "History",
    "IngestedRun",
    "Member",
    "Metrics",
    "Move",
    "Note",
    "OperatingPoint",
    "Pair",
    "Point",
    "Record",
    "Report",
    "Result",
    "Rows",
    "Rule",
    "Run",
    "RunComparison",
    "ScoredRun",
    "Series",
    "Slice",
    "SliceDifference",
    "Status",
    "Thresholds",
    "Verdict",
    "Whole",
    "Written",
]
