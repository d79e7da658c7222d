"""What an ingest stored."""

from evalstore.interface.results import result
from evalstore.interface.runs import Run


@result
class IngestedRun(Run):
    retry: bool
