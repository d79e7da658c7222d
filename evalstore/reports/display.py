"""A report's summary as text."""

from evalstore.compare.display import TESTED, group_grid, tested_cells
from evalstore.interface.display import Block, Grid, Line, blocks_of, on_test_sets
from evalstore.reports.results import Report
from evalstore.text.wording import number

_RUNS_UNDER_GROUPS = 12


@blocks_of.register
def _report(result: Report, everything: bool) -> list[Block]:
    blocks: list[Block] = [
        Line(result.answer[0], True),
        *([Line(" ".join(result.answer[1:]))] if result.answer[1:] else []),
    ]
    blocks += [group_grid(result.groups, 3)] if result.groups else []
    # Under their groups, many single runs would bury the answer.
    if len(result.entries) > 1 and (everything or not result.groups or len(result.entries) <= _RUNS_UNDER_GROUPS):
        rows = [
            [
                e.name,
                number(e.value),
                *(
                    tested_cells(e.against_baseline)
                    if e.against_baseline
                    else ["", "", "", "baseline" if e.run.id == result.baseline.id else ""]
                ),
            ]
            for e in result.entries
        ]
        blocks.append(Grid(["run", result.metric, *TESTED], rows, "lrrrrl"))
    if scored_on := on_test_sets(entry.run for entry in result.entries):
        blocks.append(Line(f"Scored{scored_on.removeprefix(',')}."))
    blocks += [Line(caution) for caution in result.cautions]
    return blocks + ([Line(f"Wrote {result.output}.")] if result.output else [])
