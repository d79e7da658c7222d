"""Exchanges with MLflow as text."""

from collections import Counter

from evalstore.integrations.mlflow.results import MlflowTransfer
from evalstore.interface.blocks import Block, Line, blocks_of
from evalstore.interface.display import id_of, shortened
from evalstore.text.wording import listing, plural


@blocks_of.register
def _mlflow(result: MlflowTransfer, everything: bool) -> list[Block]:
    counts = listing(f"{count:,} {action}" for action, count in Counter(run.action for run in result.runs).items())
    rows = [
        [id_of(run.id), run.name, run.action, run.mlflow_run_id]
        for run in result.runs
        if everything or run.action != "unchanged"
    ]
    heading = Line(f"{plural(len(result.runs), 'run')} at {result.tracking_uri}{f': {counts}' * bool(counts)}.", True)
    return [heading, *shortened(["id", "run", "action", "MLflow run"], rows, everything)]
