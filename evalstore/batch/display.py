"""A batch as text."""

from evalstore.batch.results import Batch, BatchFile, BatchSeries
from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.monitor.display import VERDICTS, state_of
from evalstore.text.wording import plural


def _file_row(file: BatchFile) -> list[str]:
    outcome = file.action + (f", in place of @{file.replaces}" if file.replaces else "")
    return [file.path, file.name + (f" @{file.run_id}" if file.run_id else ""), outcome]


def _series_row(series: BatchSeries) -> list[str]:
    outcome = {True: "pass", False: "FAIL", None: VERDICTS[series.verdict] or "unchecked"}[series.passed]
    return [outcome, f"{series.experiment}/{series.name}", state_of(series.status), series.reason]


@blocks_of.register
def _batch(result: Batch, everything: bool) -> list[Block]:
    files = [file for file in result.files if everything or file.action != "unchanged"]
    # A file that holds several runs has a row for each, and counts as unchanged only if all of them are.
    changed = [file for file in result.files if file.action != "unchanged"]
    actions = list({(file.experiment, file.path): file.action for file in (*result.files, *changed)}.values())
    counts = ", ".join(f"{actions.count(action):,} {action}" for action in dict.fromkeys(actions))
    blocks: list[Block] = [Line(f"{plural(len(actions), 'file')}{': ' + counts if counts else ''}.", True)]
    if files:
        blocks.append(Grid(["file", "run", "outcome"], [_file_row(file) for file in files], "l"))
    if result.series:
        ordered = sorted(result.series, key=lambda series: series.status.urgency)
        blocks.append(Grid(["result", "series", "status", "reason"], [_series_row(series) for series in ordered], "l"))
    return blocks + ([Line(f"The site is {result.site}.")] if result.site else [])
