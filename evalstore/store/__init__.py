"""The Python API. Each method is the command of the same name, and hands over to one part below.

Those parts are imported where they are used, so that a quick command waits for none that it doesn't need.
"""

from evalstore.store.compare import CompareMethods
from evalstore.store.diagnose import DiagnoseMethods
from evalstore.store.exchange import ExchangeMethods
from evalstore.store.housekeeping import HousekeepingMethods
from evalstore.store.ingest import IngestMethods
from evalstore.store.monitor import MonitorMethods
from evalstore.store.report import ReportMethods
from evalstore.store.scoring import ScoringMethods
from evalstore.store.truth import TruthMethods


class Store(
    IngestMethods,
    TruthMethods,
    ScoringMethods,
    CompareMethods,
    DiagnoseMethods,
    ReportMethods,
    MonitorMethods,
    ExchangeMethods,
    HousekeepingMethods,
):
    """A file of evaluation runs. It is created by the first ingest, and is open only during a call.

    Any number of threads and processes may use one store at once. `memory_limit` is a size such as "2GB", past which
    the engine spills to disk; `lock_timeout` is how many seconds to wait for another process.
    """
