"""What an ingest stored, as text."""

from evalstore.ingest.results import IngestedRun
from evalstore.interface.blocks import Block, Line, blocks_of
from evalstore.interface.display import tags_of, title_of
from evalstore.tasks.headline import counted


@blocks_of.register
def _ingested(run: IngestedRun, everything: bool) -> list[Block]:
    start = "Already stored" if run.retry else "Stored"
    pending = f" scored, {run.pending:,} pending" if run.pending else ""
    # Runs that one table was split into may differ in nothing but their tags.
    tags = f", tagged {tags_of(run)}" if run.tags else ""
    return [Line(f"{start} {title_of(run)}: {counted(run, run.examples)}{pending}{tags}.")]
