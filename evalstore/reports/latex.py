"""Results as booktabs tables, to `\\input` in a paper. They need no other package."""

import unicodedata
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from functools import singledispatch
from typing import Any

from evalstore.compare.results import Comparison, Group, Pair, RunComparison, ScoredRun
from evalstore.db.catalog import display_names
from evalstore.interface.blocks import Grid, display
from evalstore.interface.display import first_metrics, span
from evalstore.interface.results import Record, Result, Rows
from evalstore.interface.runs import runs_in
from evalstore.reports.pages.report_tables import spec_of
from evalstore.reports.results import Report
from evalstore.stats.results import Difference
from evalstore.text.wording import inert, listing, number, p_value, signed

_METRICS = 4
_TESTED = ["Difference", r"95\% interval", "$p$"]
_TIE = r"\rlap{$^\dagger$}"

# Brackets and stars would be read as arguments of the line break before them.
_SIGNS = (
    {sign: "\\" + sign for sign in "#$%&_{}"}
    | {sign: f"{{{sign}}}" for sign in "[]*"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}", "|": r"\textbar{}"}
    | {"<": r"\textless{}", ">": r"\textgreater{}", '"': r"\texttt{\char34}", "`": r"\textasciigrave{}"}
    | {"−": "$-$", "±": r"$\pm$", "–": "--", "—": "---", "…": r"\dots{}", "×": r"$\times$", "β": r"$\beta$"}
    | {"▲": r"$\uparrow$", "▼": r"$\downarrow$", "◀": r"$\leftarrow$", "’": "'", "\xa0": "~", "ß": r"\ss{}"}
    | {"æ": r"\ae{}", "Æ": r"\AE{}", "œ": r"\oe{}", "ø": r"\o{}", "Ø": r"\O{}", "ł": r"\l{}", "Ł": r"\L{}"}
)
_ACCENTS = dict(
    zip("\u0300\u0301\u0302\u0303\u0304\u0306\u0307\u0308\u030a\u030b\u030c\u0327", "`'^~=u.\"rHvc", strict=True)
)


def _character(sign: str) -> str:
    if sign in _SIGNS or sign.isascii():
        return _SIGNS.get(sign, sign)
    letter, *marks = list(unicodedata.normalize("NFD", sign))
    if letter.isascii() and letter.isalpha() and len(marks) == 1 and marks[0] in _ACCENTS:
        return f"\\{_ACCENTS[marks[0]]}{{{letter}}}"
    # pdflatex stops at a character that it has no font for. XeLaTeX and LuaLaTeX, which know \Umathchar, take any.
    return rf"\ifdefined\Umathchar {sign}\else{{[U+{ord(sign):04X}]}}\fi{{}}"


def escape(text: str) -> str:
    pieces = (_character(sign) for sign in unicodedata.normalize("NFC", inert(text)))
    # A pair of hyphens or quotes would be set as one sign.
    return "".join(f"{piece}{{}}" if piece in ("-", "'") and piece * 2 in text else piece for piece in pieces)


def _tabular(grid: Grid) -> str:
    """Of cells that are already escaped."""
    align = "".join("r" if grid.is_right(column) else "l" for column in range(len(grid.header or grid.rows[0])))
    header = [" & ".join(grid.header) + r" \\", r"\midrule"] if grid.header else []
    rows = [" & ".join(row) + r" \\" for row in grid.rows]
    return "\n".join([rf"\begin{{tabular}}{{{align}}}", r"\toprule", *header, *rows, r"\bottomrule", r"\end{tabular}"])


def _table(grid: Grid, caption: str) -> str:
    start = [r"\begin{table}", r"\centering", rf"\caption{{{caption}}}", r"\smallskip\small"]
    return "\n".join([*start, _tabular(grid), r"\end{table}"])


def _title(name: str) -> str:
    title = spec_of(name).title
    return escape(title if title[1:2].isupper() else title[:1].upper() + title[1:])


@dataclass(frozen=True)
class _Row:
    name: str
    values: Record
    # The test against the best row, where one was made.
    against_best: Difference | Pair | None = None
    spread: Record = field(default_factory=Record)
    more: Sequence[str] = ()
    # Whether the test is the best row's against this one, and not this one's against the best.
    as_baseline: bool = False

    @property
    def ahead(self) -> bool:
        """A lower value can win the test, which is on the examples or folds that both have."""
        winning = "worse" if self.as_baseline else "better"
        return self.against_best is not None and self.against_best.verdict == winning


def _is_tie(row: _Row) -> bool:
    test = row.against_best
    return test is not None and test.p_adjusted is not None and test.verdict == "inconclusive"


def _best(rows: Sequence[_Row], metric: str) -> list[_Row]:
    defined = [row for row in rows if row.values.get(metric) is not None]
    pick = max if spec_of(metric).metric.higher_is_better else min
    top = pick((row.values[metric] for row in defined), default=0)
    return [row for row in defined if abs(row.values[metric] - top) <= 1e-12]


def _legend(behind: Sequence[_Row], metrics: Sequence[str]) -> str:
    """The end of a caption: what bold and the dagger mean, and how the rows `behind` the best were tested."""
    text = " The best value of each metric is in bold." if metrics[1:] else " The best value is in bold."
    untested = [row.name for row in behind if row.against_best is None or row.against_best.p_adjusted is None]
    ahead = [row.name for row in behind if row.ahead]
    of = f" in {escape(spec_of(metrics[0]).title)}" if metrics[1:] else ""
    if any(map(_is_tie, behind)):
        text += rf" $\dagger$: not significantly behind the best{of} (Holm-corrected $p \geq 0.05$)."
    elif behind and not (untested or ahead):
        text += rf" Every other is significantly behind the best{of} (Holm-corrected $p < 0.05$)."
    if ahead:
        text += f" Significantly better on what the two have in common: {escape(listing(ahead))}."
    if 0 < len(untested) < len(behind):
        text += f" Not tested against the best: {escape(listing(untested))}."
    return text


def _ranking(what: str, rows: Sequence[_Row], metrics: Sequence[str], more: Sequence[str], caption: str) -> str:
    """Each column's best in bold, and in the first column its ties marked. `more` follow that column."""
    best = {metric: _best(rows, metric) if len(rows) > 1 else [] for metric in metrics}
    behind = [row for row in rows if row not in best[metrics[0]]]

    def cell(row: _Row, metric: str) -> str:
        text, spread = escape(number(row.values.get(metric))), row.spread.get(metric)
        text = rf"\textbf{{{text}}}" if row in best[metric] else text
        text += "" if spread is None else rf" $\pm$ {escape(number(spread))}"
        return text + _TIE * (metric == metrics[0] and row in behind and _is_tie(row))

    cells = [
        [escape(row.name), cell(row, metrics[0]), *map(escape, row.more), *(cell(row, name) for name in metrics[1:])]
        for row in rows
    ]
    if len(rows) > 1:
        caption += _legend(behind, metrics)
    header = [escape(what[:1].upper() + what[1:]), _title(metrics[0]), *more, *map(_title, metrics[1:])]
    return _table(Grid(header, cells), caption)


def _group_table(groups: Sequence[Group]) -> str:
    rows = [
        _Row(it.name, it.metrics, it.against_leader, it.spread, [span(it.low, it.high), str(it.runs)]) for it in groups
    ]
    over = "folds" if any(member.fold for group in groups for member in group.members) else "runs"
    caption = rf"Mean $\pm$ standard deviation over {over}, and the 95\% interval of the mean."
    metrics = first_metrics((group.metrics for group in groups), 2)
    return _ranking(groups[0].by, rows, metrics, [r"95\% interval", "Runs"], caption)


@singledispatch
def _tables(result: Result, everything: bool) -> list[str]:
    """What the terminal shows: its tables as they are, and its sentences as paragraphs."""
    return [
        _tabular(Grid([*map(escape, block.header)], [[*map(escape, row)] for row in block.rows], block.align))
        if isinstance(block, Grid)
        else escape(block.text)
        for block in display(result, everything)
    ]


@_tables.register(Rows)
def _rows(rows: Rows[Any], everything: bool) -> list[str]:
    if rows and isinstance(rows[0], Group):
        return [_group_table(rows)]
    if not (rows and isinstance(rows[0], ScoredRun)):
        return _tables.dispatch(Result)(rows, everything)
    metrics = first_metrics((run.metrics for run in rows), 99 if everything else _METRICS)
    shown = display_names(rows)
    ranked = [
        _Row(shown[run.id], Record({**run.metrics, **({} if run.value is None else {metrics[0]: run.value})}))
        for run in rows
    ]
    return [_ranking("Run", ranked, metrics, [], "Metrics of each run. No differences were tested.")]


@_tables.register
def _report(result: Report, everything: bool) -> list[str]:
    if result.groups:
        return [_group_table(result.groups)]
    entries, title = result.entries, _title(result.metric)
    header, caption = _TESTED, f"{title} of each run, and its difference from the best."
    caption += _on_shared(entry.against_leader for entry in entries)
    more = [_tested(entry.against_leader) for entry in entries]
    if len(entries) == 1:
        header, caption = [r"95\% interval"], rf"{title}, with its 95\% interval."
        more = [[span(*entries[0].metrics.intervals.get(result.metric, (None, None)))]]
    rows = [
        _Row(entry.name, Record({**entry.metrics.metrics, result.metric: entry.value}), entry.against_leader, more=own)
        for entry, own in zip(entries, more, strict=True)
    ]
    metrics = list(dict.fromkeys([result.metric, *entries[0].metrics.headline]))
    return [_ranking("Run", rows, metrics[: None if everything else _METRICS - len(header)], header, caption)]


def _on_shared(items: Iterable[RunComparison | None]) -> str:
    is_shared = any(item and item.pairing == "shared" for item in items)
    return " Differences are taken on what the two have in common." * is_shared


def _tested(item: Difference | Pair | None) -> list[str]:
    if item is None:
        return [""] * len(_TESTED)
    return [signed(item.delta), span(item.low, item.high, sign=True), p_value(item.p_adjusted)]


@_tables.register
def _comparison(result: Comparison, everything: bool) -> list[str]:
    baseline, metric = result.names[str(result.baseline.id)], result.metric
    items = {result.names[str(item.run.id)]: item for item in result.comparisons}
    tests: dict[tuple[str, str], Difference | Pair] = {(baseline, name): item for name, item in items.items()}
    tests |= {(pair.baseline, pair.run): pair for pair in result.pairs}
    # On shared examples each test has values of its own, and only those of the entire runs can stand in one column.
    values = {baseline: result.comparisons[0].whole.baseline_value} | {n: it.whole.value for n, it in items.items()}
    spreads = {group.name: group.spread for group in result.groups}
    rows = [
        _Row(name, Record({metric: value}), spread=spreads.get(name, Record()), more=_tested(items.get(name)))
        for name, value in values.items()
    ]
    best = next((row.name for row in _best(rows, metric)), baseline)
    rows = [
        replace(row, against_best=tests[best, row.name])
        if (best, row.name) in tests
        else replace(row, against_best=tests.get((row.name, best)), as_baseline=True)
        for row in rows
    ]
    used = listing(dict.fromkeys(item.test for item in result.comparisons if item.test)) or "no test"
    caption = f"{_title(metric)}, and the difference from {escape(baseline)} ({escape(used)}, Holm-corrected)."
    caption += _on_shared(result.comparisons)
    tables = [_ranking(result.groups[0].by if result.groups else "Run", rows, [metric], _TESTED, caption)]
    if result.pairs:
        pairs = [[*map(escape, [pair.baseline, pair.run, *_tested(pair)])] for pair in result.pairs]
        caption = f"{_title(metric)} of the second minus the first, Holm-corrected over all pairs."
        tables.append(_table(Grid(["First", "Second", *_TESTED], pairs, "llr"), caption))
    return tables


def render(result: Result, everything: bool = False) -> str:
    notes = [f"% {inert(note)}" for note in getattr(result, "notes", ())]
    tables = _tables(result, everything)
    if whose := listing(dict.fromkeys(run.labelled_by for run in runs_in(result) if run.labelled_by)):
        tables.append(escape(f"The truth is {whose}."))
    if sizes := listing(dict.fromkeys(run.rests_on for run in runs_in(result) if run.pending), 3):
        tables.append(escape(f"The values are {sizes}."))
    return "\n\n".join(["\n".join([r"% Needs \usepackage{booktabs}.", *notes]), *tables]) + "\n"
