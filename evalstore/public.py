"""The names that `evalstore` offers: the store, and the types of its results."""

from evalstore.batch.results import Batch, BatchFile, BatchSeries
from evalstore.compare.results import (
    ClassDifference,
    Comparison,
    ConfusionChange,
    Example,
    Group,
    Member,
    Pair,
    RunComparison,
    ScoredRun,
    SliceDifference,
    Whole,
)
from evalstore.demo.results import Demo
from evalstore.diagnose.results import Examples, ListedExample, SliceFinding, Slices, Suspect, Suspects
from evalstore.exchange.results import MovedRun, MovedVersion, Transfer, TruthConflict
from evalstore.ingest.results import IngestedRun
from evalstore.integrations.mlflow.results import MlflowRun, MlflowTransfer
from evalstore.interface.results import Record, Result, Rows
from evalstore.interface.runs import Run, Truth, Written
from evalstore.monitor.results import (
    Acceptance,
    Accepted,
    Change,
    Check,
    DataChange,
    GateEntry,
    Health,
    History,
    Move,
    Point,
    Reason,
    Rule,
    RuleKind,
    Series,
    Status,
    TruthChange,
    UnreadableFile,
)
from evalstore.reports.results import Report
from evalstore.scoring.results import Confusion, Metrics, OperatingPoint, Slice, Thresholds
from evalstore.stats.results import Difference, Verdict
from evalstore.store import Store
from evalstore.testsets.results import RescoredRun, TruthHistory, TruthSummary, TruthUpdate, TruthVersion
from evalstore.text.notes import Note

__all__ = [
    "Acceptance",
    "Accepted",
    "Batch",
    "BatchFile",
    "BatchSeries",
    "Change",
    "Check",
    "ClassDifference",
    "Comparison",
    "Confusion",
    "ConfusionChange",
    "DataChange",
    "Demo",
    "Difference",
    "Example",
    "Examples",
    "GateEntry",
    "Group",
    "Health",
    "History",
    "IngestedRun",
    "ListedExample",
    "Member",
    "Metrics",
    "MlflowRun",
    "MlflowTransfer",
    "Move",
    "MovedRun",
    "MovedVersion",
    "Note",
    "OperatingPoint",
    "Pair",
    "Point",
    "Reason",
    "Record",
    "Report",
    "RescoredRun",
    "Result",
    "Rows",
    "Rule",
    "RuleKind",
    "Run",
    "RunComparison",
    "ScoredRun",
    "Series",
    "Slice",
    "SliceDifference",
    "SliceFinding",
    "Slices",
    "Status",
    "Store",
    "Suspect",
    "Suspects",
    "Thresholds",
    "Transfer",
    "Truth",
    "TruthChange",
    "TruthConflict",
    "TruthHistory",
    "TruthSummary",
    "TruthUpdate",
    "TruthVersion",
    "UnreadableFile",
    "Verdict",
    "Whole",
    "Written",
]
