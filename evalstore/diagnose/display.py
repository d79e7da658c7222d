"""Listed examples, weak slices and suspect labels as text."""

from collections.abc import Sequence
from pathlib import PurePath
from typing import Any

from evalstore.diagnose.results import ExampleHistory, Examples, LabelSample, SliceFinding, Slices, Suspects
from evalstore.interface.blocks import Block, Grid, Line, blocks_of
from evalstore.interface.display import MARKS, span, title_of
from evalstore.tasks.headline import counted
from evalstore.text.wording import amount, listing, number, p_clause, p_value, plural, shorten, signed

_SLICES = 20
_TEXT = 160


def _text(value: Any, everything: bool) -> str:
    if not isinstance(value, str):
        return "" if value is None else f"{value:g}"
    return value if everything else shorten(value, _TEXT)


def _grid(columns: Sequence[tuple[str, str, Sequence[str]]]) -> Grid:
    """From each column's header, alignment and cells."""
    headers, aligned, cells = zip(*columns, strict=True)
    return Grid(headers, list(zip(*cells, strict=True)), "".join(aligned))


def _own_columns(rows: Sequence[Any], everything: bool) -> list[tuple[str, str, Sequence[str]]]:
    return [(name, "l", [_text(row.columns[name], everything) for row in rows]) for name in rows[0].columns]


def _ending(shown: int, total: int, path: str | None) -> list[Block]:
    if path is not None:
        return [Line(f"Wrote {'all ' if total > 1 else ''}{amount(total)} to {path}.")]
    rest = f"{amount(total - shown)} not shown. --limit shows more, and -o FILE writes all."
    return [Line(rest)] if shown < total else []


@blocks_of.register
def _examples(result: Examples, everything: bool) -> list[Block]:
    rows, against = result.examples, f" against {title_of(result.baseline)}" if result.baseline else ""
    found = " ".join(filter(None, [counted(result.run, result.total), result.only]))
    found += "" if result.weight is None else f", weighing {amount(result.weight)}"
    blocks: list[Block] = [Line(f"{title_of(result.run)}{against}: {found}", True)]
    if rows:

        def answers(name: str) -> list[str]:
            return [_text(getattr(row, name), everything) or "(unanswered)" for row in rows]

        columns: list[tuple[str, str, Sequence[str]]] = [("id", "l", [row.id for row in rows])]
        is_labelled = any(row.truth is not None for row in rows)
        if result.baseline and is_labelled:
            columns.append(("change", "l", [row.change or "" for row in rows]))
        if is_labelled:
            columns.append(
                ("truth", "l", ["(pending)" if it.truth is None else _text(it.truth, everything) for it in rows])
            )
        if result.baseline:
            columns.append(("baseline", "l", answers("baseline_prediction")))
        columns.append(("prediction", "l", answers("prediction")))
        if result.graded and is_labelled and result.baseline:
            columns.append(("was", "r", [number(row.baseline_value) for row in rows]))
        if result.graded and is_labelled:
            columns.append(("value", "r", [number(row.value) for row in rows]))
        if any(row.confidence is not None for row in rows):
            columns.append(("confidence", "r", [number(row.confidence) for row in rows]))
        if any(row.count != 1 for row in rows):
            columns.append(("count", "r", [amount(row.count) for row in rows]))
        blocks.append(_grid(columns + _own_columns(rows, everything)))
    return blocks + _ending(sum(row.count for row in rows), result.total, result.path)


def _slice_grid(result: Slices, rows: Sequence[SliceFinding]) -> Grid:
    columns = [
        ("slice", "l", [row.name for row in rows]),
        ("size", "r", [amount(row.examples) for row in rows]),
        ("value", "r", [number(row.value) for row in rows]),
    ]
    if result.baseline:
        columns.append(("delta", "r", [signed(row.delta) for row in rows]))
        columns.append(("95% interval", "r", [span(row.low, row.high, sign=True) for row in rows]))
        columns.append(("rest's delta", "r", [signed(row.rest_delta) for row in rows]))
    else:
        columns.append(("95% interval", "r", [span(row.low, row.high) for row in rows]))
        columns.append(("rest", "r", [number(row.rest) for row in rows]))
    if any(row.rest_at_same_mix is not None for row in rows):
        columns.append(("at same mix", "r", [number(row.rest_at_same_mix) for row in rows]))
    columns.append(("p", "r", [p_value(row.p_adjusted) for row in rows]))
    return _grid([*columns, ("verdict", "l", [MARKS[row.verdict] for row in rows])])


def _finding(result: Slices, row: SliceFinding) -> str:
    size = f"{counted(result.run, row.examples)}, {p_clause(row.p_adjusted)}"
    if result.baseline is None:
        mix = "" if row.rest_at_same_mix is None else " at the same mix of classes"
        rest = f"{number(row.like_rest)} in the rest{mix}"
        return f"{number(row.value)} ({span(row.low, row.high)}) against {rest}; {size}."
    return (
        f"From {number(row.baseline_value)} to {number(row.value)}: {signed(row.delta)} "
        f"({span(row.low, row.high, sign=True)}) against {signed(row.rest_delta)} in the rest; {size}."
    )


@blocks_of.register
def _slices(result: Slices, everything: bool) -> list[Block]:
    against = f", against {number(result.baseline_value)} for {title_of(result.baseline)}" if result.baseline else ""
    blocks: list[Block] = [Line(f"{title_of(result.run)}: {result.title} {number(result.value)}{against}", True)]
    if result.candidates is None:
        rows = result.slices[: None if everything else _SLICES]
        more = len(result.slices) - len(rows)
        blocks += [_slice_grid(result, rows)] if rows else []
        return blocks + [Line(f"{plural(more, 'more slice')}. --all shows them.")] * bool(more)
    if result.candidates:
        what = "lost significantly more than the rest" if result.baseline else "significantly weaker than the rest"
        count = len(result.slices)
        verb = "" if result.baseline else "is " if count < 2 else "are "
        searched = f"Searched {plural(result.candidates, 'slice')} of {listing(result.searched, 12)}."
        blocks.append(Line(f"{searched} {count or 'None'} {verb}{what}."))
    for place, row in enumerate(result.slices, 1):
        blocks += [Line(f"{place}. {row.name}", True), Line(_finding(result, row)), Grid([], [[row.command or ""]])]
    return blocks


@blocks_of.register
def _suspects(result: Suspects, everything: bool) -> list[Block]:
    rows, names = result.suspects, listing(run.name for run in result.runs)
    names += f" on {scored_on}" if (scored_on := result.runs[0].scored_on) else ""
    blocks: list[Block] = [Line(f"{plural(result.total, 'suspect label')}, by the {result.evidence} of {names}", True)]
    if rows:
        texts = [
            (name, "l", [_text(getattr(row, name), everything) for row in rows])
            for name in ("id", "truth", "suggested")
        ]
        blocks.append(
            _grid([*texts, ("score", "r", [number(row.score) for row in rows]), *_own_columns(rows, everything)])
        )
    return blocks + _ending(len(rows), result.total, result.path)


@blocks_of.register
def _sample(result: LabelSample, everything: bool) -> list[Block]:
    wrote = f"Wrote {result.size:,} of the {plural(result.pending, 'pending example')} to {result.path}"
    if result.expected_width is None:
        return [Line(f"{wrote}, at random.", True)]
    what = f"the gap in {result.metric}" if result.runs[1:] else result.metric
    return [
        Line(f"{wrote}.", True),
        Line(f"With their labels, expect a 95% interval about {result.expected_width:.2g} wide for {what}."),
    ]


@blocks_of.register
def _example(result: ExampleHistory, everything: bool) -> list[Block]:
    place = f" of {result.test_set.name}" if result.test_set else ""
    blocks: list[Block] = [Line(f"{result.id}{place}: {result.truth or 'no truth yet'}", True)]
    blocks += [Line(f"{name}: {value}") for name, value in result.columns.items()]
    labels = [
        [
            it.kind,
            PurePath(it.by or "").name,
            it.label or "(none)",
            str(it.version or "–"),
            "" if it.holds else "replaced",
        ]
        for it in result.labels
    ]
    blocks += [Grid(["label", "by", "said", "version", ""], labels, "l")] if labels else []
    outcomes = {True: "right", False: "wrong", None: ""}
    answers = [
        [
            f"{it.run.name} @{it.run.id}",
            f"{it.run.evaluated_at:%Y-%m-%d}",
            it.prediction or "(unanswered)",
            ", ".join(filter(None, [outcomes[it.right], it.shown.remark, "changed" * it.changed])),
        ]
        for it in result.answers
    ]
    blocks += [Grid(["run", "evaluated", "said", ""], answers, "l")] if answers else []
    if (shown := len({it.run.id for it in result.answers})) < result.runs:
        blocks.append(Line(f"These are {shown:,} of {plural(result.runs, 'run')}. --offset goes further back."))
    return blocks
