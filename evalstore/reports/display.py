"""A report's summary as text."""

from evalstore.compare.display import TESTED, group_grid, tested_cells
from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.interface.display import on_test_sets
from evalstore.interface.runs import Run
from evalstore.reports.results import Entry, Report
from evalstore.text.wording import number


def _row(entry: Entry, baseline: Run) -> list[str]:
    untested = ["", "", "", "baseline" if entry.run.id == baseline.id else ""]
    tested = tested_cells(entry.against_baseline) if entry.against_baseline else untested
    return [entry.name, number(entry.value), *tested]


@blocks_of.register
def _report(result: Report, everything: bool) -> list[Block]:
    decision = result.decision
    paragraphs = [
        [decision.size, *decision.drawbacks, decision.advice],
        [sentence for sentence in result.answer if sentence != decision.headline],
        [result.corrections.summary] if result.corrections else [],
    ]
    blocks: list[Block] = [Line(decision.headline, True)]
    blocks += [Line(text) for sentences in paragraphs if (text := " ".join(filter(None, sentences)))]
    blocks += [group_grid(result.groups, 3)] if result.groups else []
    if result.groups and everything:
        blocks.append(Grid(["run", result.metric], [[it.name, number(it.value)] for it in result.singles]))
    elif result.entries[1:] and not result.groups:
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
