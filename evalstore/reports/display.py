"""A report's summary as text."""

from evalstore.compare.display import TESTED, group_grid, tested_cells
from evalstore.interface.display import Block, Grid, Line, blocks_of, on_test_sets
from evalstore.interface.runs import Run
from evalstore.reports.results import Entry, Report
from evalstore.text.wording import number

_RUNS_UNDER_GROUPS = 12


def _row(entry: Entry, baseline: Run) -> list[str]:
    untested = ["", "", "", "baseline" if entry.run.id == baseline.id else ""]
    tested = tested_cells(entry.against_baseline) if entry.against_baseline else untested
    return [entry.name, number(entry.value), *tested]


@blocks_of.register
def _report(result: Report, everything: bool) -> list[Block]:
    blocks: list[Block] = [Line(result.answer[0], True)]
    blocks += [Line(" ".join(result.answer[1:]))] if result.answer[1:] else []
    blocks += [group_grid(result.groups, 3)] if result.groups else []
    # Under their groups, many single runs would bury the answer.
    if len(result.entries) > 1 and (everything or not result.groups or len(result.entries) <= _RUNS_UNDER_GROUPS):
        rows = [_row(entry, result.baseline) for entry in result.entries]
        blocks.append(Grid(["run", result.metric, *TESTED], rows, "lrrrrl"))
    if result.raters:
        rows = [[name, *(number(it.scores[name]) for it in result.raters)] for name in result.raters[0].scores]
        rows.append(["the other raters", *(number(it.others) for it in result.raters)])
        blocks.append(Grid(["against one rater", *(it.rater for it in result.raters)], rows))
    if scored_on := on_test_sets(entry.run for entry in result.entries):
        blocks.append(Line(f"Scored{scored_on.removeprefix(',')}."))
    blocks += [Line(caution) for caution in result.cautions]
    return blocks + ([Line(f"Wrote {result.output}.")] if result.output else [])
