"""The list of runs: its columns, its plot, its tags and its download."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from starlette.responses import Response

from evalstore.app.visit import Visit, go_to
from evalstore.compare.conditions import as_number
from evalstore.compare.results import Group, ScoredRun
from evalstore.errors import EvalstoreError
from evalstore.interface.display import first_metrics
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.reports import spreadsheet
from evalstore.reports.pages.plot import DASHES, Axis, Dot, Plot, axis, wide_axis
from evalstore.text.spelling import sort_key
from evalstore.text.wording import number, shorten

_FACTS = ("experiment", "evaluated", "examples", "scored on")
_TAG = "tags."
_FIRST_TAGS, _NAMED_TICKS = 4, 8


class _Scatter(NamedTuple):
    plot: Plot
    legend: Sequence[tuple[str, int, str]]
    left_out: int


def _options(visit: Visit) -> dict[str, Any]:
    """Unsorted runs come newest first, so for those the address's `reverse` means the command's own order."""
    options = visit.options("runs", "experiment", "where", "since", "group_by", "metric", "sort")
    return options | {"reverse": ("reverse" in visit.query) == bool({"sort", "group_by"} & options.keys())}


def _varying_tags(runs: Sequence[Run]) -> list[str]:
    keys = sorted({key for run in runs for key in run.tags})
    return [key for key in keys if len({run.tags.get(key) for run in runs}) > 1]


def _usual_columns(runs: Sequence[ScoredRun], asked: int) -> list[str]:
    varying = ["experiment"] * (len({run.experiment for run in runs}) > 1)
    tags = [_TAG + key for key in _varying_tags(runs)[:_FIRST_TAGS]]
    return [*first_metrics((run.metrics for run in runs), 2 + max(asked, 1)), *tags, *varying, "evaluated", "examples"]


def _scatter(runs: Sequence[ScoredRun], across: str, up: str) -> _Scatter | None:
    def place(run: ScoredRun) -> Any:
        return run.tags.get(across.removeprefix(_TAG)) if across.startswith(_TAG) else run.metrics.get(across)

    shown, title = [run for run in runs if None not in (place(run), run.metrics.get(up))], across.removeprefix(_TAG)
    if not shown:
        return None
    places = {place(run): as_number(place(run)) for run in shown}
    if None in places.values():
        places = {text: float(n) for n, text in enumerate(sorted(places, key=sort_key))}
        ticks = [(float(n), shorten(text, 14)) for n, text in enumerate(places)][
            :: 1 + (len(places) - 1) // _NAMED_TICKS
        ]
        x = Axis(title, -0.5, len(places) - 0.5, ticks)
    else:
        x = wide_axis(title, [it or 0.0 for it in places.values()])
    names = sorted({run.name for run in shown}, key=sort_key)
    series = {name: n for n, name in enumerate(names)} if len(names) <= len(DASHES) else {}
    dots = [
        Dot(
            places[place(run)] or 0,
            run.metrics[up],
            series.get(run.name, 0),
            4.5,
            title=f"{run.name} @{run.id}: {number(run.metrics[up])}",
        )
        for run in shown
    ]
    plot = Plot(f"{up} against {title}", x, axis(up, [dot.y for dot in dots]), dots=dots)
    return _Scatter(plot, [(name, n, "") for name, n in series.items()], len(runs) - len(shown))


def runs(visit: Visit) -> Response:
    every, options, query = visit.ask(visit.store.find), _options(visit), visit.query
    if not every:
        return visit.page("empty")
    visit.shows("runs", **options)
    rows: Rows[Any] = Rows()
    try:
        rows = visit.ask(visit.store.runs, **options)
    except EvalstoreError as error:
        visit.problem = error.with_flags
    groups: Sequence[Group] = rows if "group_by" in options else ()
    singles: Sequence[ScoredRun] = () if groups else rows
    if groups and "x" in query:
        members = {member.run_id for group in groups for member in group.members}
        plain: Rows[Any] = visit.ask(visit.store.runs, **visit.options("runs", "experiment", "metric"))
        singles = [run for run in plain if run.id in members]
    metrics = list(dict.fromkeys(name for names in {tuple(row.metrics): 0 for row in rows} for name in names))
    listed = [run for run in every if options.get("experiment") in (None, run.experiment)]
    tags = sorted({key for run in listed for key in run.tags})
    extra = query.getlist("metric")
    columns = query.getlist("column") or (metrics[:3] if groups else _usual_columns(singles, len(extra)))
    columns = [*(metrics[bool(options.get("sort") in metrics) :][: len(extra)] if "column" in query else ()), *columns]
    up = query.get("y", next(iter(metrics), ""))
    return visit.page(
        "runs",
        rows=rows,
        grouped=bool(groups),
        paging=visit.paging(50),
        experiments=sorted({run.experiment for run in every}),
        columns=list(dict.fromkeys(columns)),
        facts=_FACTS,
        metrics=metrics,
        tags=tags,
        up=up,
        across=next(iter([*(_TAG + key for key in _varying_tags(listed)), *metrics[1:], *metrics]), None),
        scatter=_scatter(singles, query["x"], up) if "x" in query else None,
    )


def download(visit: Visit) -> Response:
    table = spreadsheet.render(visit.ask(visit.store.runs, **_options(visit)))
    return Response(table, media_type="text/csv", headers={"Content-Disposition": 'attachment; filename="runs.csv"'})


def tag(visit: Visit) -> Response:
    """KEY=VALUE sets a tag on the runs that were picked, and `remove` takes a KEY off those that have it."""
    names, text = " ".join(visit.form.getlist("run")).split(), visit.form.get("tag", "").strip()
    if not (names and text):
        raise EvalstoreError("Pick some runs, and give a tag such as stage=prod.")
    picked = visit.store.find(names)
    if "remove" not in visit.form:
        for run in picked:
            visit.store.tag(run, text)
        return go_to(visit.here(page=visit.query.get("page")))
    key = text.partition("=")[0].strip()
    for run in [run for run in picked if key in run.tags] or picked[:1]:
        visit.store.tag(run, remove=key)
    return go_to(visit.here(page=visit.query.get("page")))
