"""A report as one HTML page."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from markupsafe import Markup

from evalstore.metrics import names
from evalstore.reports.content import limits
from evalstore.reports.content.pairs import swapped
from evalstore.reports.pages import report_charts, report_tables
from evalstore.reports.pages.report_data import VERDICTS, PageData
from evalstore.reports.pages.report_examples import examples_json, links_json, opening_lists, shell_word
from evalstore.reports.results import Report
from evalstore.tasks import TASKS
from evalstore.text import templating
from evalstore.text.wording import plural

# The notes that change what the answer means, since runs are missing from it or it rests on little.
_CAUTIONS = (
    *("awaiting_truth", "runs_left_out", "newest_of_several", "no_fold", "undefined_in_group", "missing_measure"),
    *("few_examples", "few_clusters", "folds_share_a_test_set", "totals_of_unequal_runs"),
)


@dataclass(frozen=True)
class Link:
    text: str
    href: str


def _sections(report: Report, data: PageData) -> list[str]:
    """Those that have something to show, in order."""
    entries = report.entries
    candidates = {
        "leaderboard": True,
        "measures": report.tradeoffs,
        "learning": report.learning_curves,
        "corrections": report.corrections,
        "pair": len(entries) > 1,
        "classes": data.classes and not report_tables.has_one_class(entries),
        "confusions": any(entry.metrics.confusion or entry.mistakes for entry in entries),
        "slices": data.slices or report.discoveries,
        "scores": any(entry.curves or entry.calibration for entry in entries),
        "examples": report.examples,
        "suspects": report.suspects,
        "raters": report.raters or (report.agreement and report.agreement.judges),
    }
    return [key for key, content in candidates.items() if content]


def _opening_view(report: Report, data: PageData) -> dict[str, Any]:
    """The rows of the run and baseline that the page opens on, which it shows without its script."""
    baseline, chosen = report.opening
    run, pair = data.runs[data.place[chosen]], None if baseline is None else data.pairs[data.key(baseline, chosen)]
    own = {row[0]: row for row in run["classes"]}
    tests = {row[0]: row[1:] for row in pair["classes"]} if pair else {}
    tested_slices = {row[0] for row in pair["slices"]} if pair else set()
    names_ = {entry.run.id: entry.name for entry in report.entries}
    return {
        "run": run,
        "pair": pair,
        "names": ("" if baseline is None else names_[baseline], names_[chosen]),
        "headings": (data.heading(baseline, "Baseline"), data.heading(chosen, "Run")),
        "class_rows": [(own[place], tests.get(place)) for place in tests | own if place in own],
        "untested_slices": [row for row in run["slices"] if row[0] not in tested_slices],
        "opening_lists": opening_lists(report),
    }


def render(
    report: Report,
    links: Sequence[Link] = (),
    banner: Markup | None = None,
    template: str = "report.html",
    **context: Any,
) -> str:
    """`banner` goes under the answer. The app has a `template` that extends the report's."""
    entries, spec = report.entries, report.spec
    data, tables = PageData(report), report_tables.metric_tables(entries, spec)
    shown = [found for table in tables for found in table.specs]
    tests = {**report.pairs, **{(b, a): swapped(item) for (a, b), item in report.pairs.items()}}
    notes = dict.fromkeys([*report.notes, *(entries[0].metrics.notes if len(entries) == 1 else ())])
    return templating.render(
        template,
        **context,
        **_opening_view(report, data),
        report=report,
        cautions=[*report.cautions, *(note for note in notes if note.code in _CAUTIONS)],
        notes=[*(note for note in notes if note.code not in _CAUTIONS), *report_tables.undefined_notes(entries)],
        links=links,
        banner=banner or "",
        spec=spec,
        data=data,
        page_data=data.as_json()
        | {"examples": examples_json(report, data), "links": links_json(report, data) if "app" in context else None},
        sections=_sections(report, data),
        limits=limits,
        verdicts=VERDICTS,
        units=plural(2, report.unit).partition(" ")[2],
        truth_flags="".join(f" {shell_word(word)}" for word in report.truth_flags),
        shell_word=shell_word,
        scored_apart=len({entry.run.scored_on for entry in entries}) > 1,
        pair_count=math.comb(len(report.groups or entries), 2),
        gaps={ids: (item.delta, item.verdict) for ids, item in tests.items()},
        series_of=report_charts.series_of,
        axis=report_charts.leaderboard_axis(entries, list(map(data.against_reference, entries)), spec),
        tradeoffs=[(found, report_charts.tradeoff_figure(found, spec)) for found in report.tradeoffs],
        figures=report_charts.score_figures(entries),
        threshold_figures=[report_charts.threshold_figure(*placed, report.beta) for placed in enumerate(entries)],
        metric_tables=tables,
        class_grid=report_tables.class_grid(report, data),
        matrices=[report_tables.matrix(entry, data) for entry in entries],
        mistake_kinds=TASKS[report.baseline.task].mistake_kinds,
        tags=report_tables.differing_tags(report.singles),
        learning=report.learning_curves and report_charts.learning_figure(report.learning_curves, spec.title),
        glossary=report_tables.glossary([found.metric for found in shown] + [data.class_metric] * bool(data.classes)),
        averages={
            scope: meaning for scope, meaning in names.AVERAGES.items() if any(it.scope == scope for it in shown)
        },
    )
