"""The commands that write pages and files: `report`, `history` and `check`."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from evalstore.db import catalog
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.errors import EvalstoreError
from evalstore.interface.values import RunRef
from evalstore.monitor.options import CheckOptions, HistoryOptions
from evalstore.monitor.results import Check, History
from evalstore.reports import junit, markdown
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Report
from evalstore.scoring.datasets import reading_runs
from evalstore.text.flags import flag
from evalstore.text.output import write_text

Render = Callable[[Any], str]
_MARKDOWN = dict.fromkeys((".md", ".markdown"), markdown.render)


def _renderer(path: Path, page: Render, others: Mapping[str, Render]) -> Render:
    """By the file's ending."""
    ending = path.suffix.lower()
    # The 9 of report-0.9 names no format.
    if ending[1:2].isalpha() and ending not in (".html", ".htm", *others):
        advice = (
            "For a PDF, print the page from a browser."
            if ending == ".pdf"
            else f"{flag('--format')} prints other formats."
        )
        raise EvalstoreError(f"Can't write {path}: end its name in {' or '.join(['.html', *others])}. {advice}")
    return others.get(ending, page)


def report(database: Database, names: Sequence[RunRef], options: ReportOptions, *, live: bool = False) -> Report:
    """A `live` one has all that the app's page shows."""
    from evalstore.reports import latex
    from evalstore.reports.content.report import report_of
    from evalstore.reports.content.runs import chosen_runs
    from evalstore.reports.pages import report_page
    from evalstore.testsets.rescore import show_truth

    with database.reading() as session:
        if options.truth_flags:
            show_truth(session, chosen_runs(session, names, options)[0], options)
        if options.output is None:
            return report_of(session, names, options, page=live, carry=False)
        path = output_path(database, session, options.output)
        render = _renderer(path, report_page.render, {**_MARKDOWN, ".tex": latex.render})
        result = report_of(session, names, options, page=render is report_page.render)
    write_text(path, render(result))
    return replace(result, output=str(path))


def history(database: Database, options: HistoryOptions) -> History:
    from evalstore.monitor.history import history_of

    with reading_runs(database, (), options.experiment, options, names=options.name) as session:
        if options.output is None:
            return history_of(session, options)
        from evalstore.reports.pages import history_page

        path = output_path(database, session, options.output)
        render, result = _renderer(path, history_page.render, _MARKDOWN), history_of(session, options)
    write_text(path, render(result))
    return result


def check(database: Database, name: RunRef, options: CheckOptions) -> Check:
    from evalstore.monitor import gate

    def run() -> catalog.StoredRun:
        return catalog.find_run(session, name, options.experiment)

    with database.session() as session:
        if options.spark is not None:
            from evalstore.spark.join import join_sources

            join_sources(database, session, options.spark, lambda: gate.with_baseline(session, run(), options))
        with database.reading(session):
            wanted = ((options.junit, junit.render), (options.markdown, markdown.render))
            outputs = [(output_path(database, session, path), render) for path, render in wanted if path is not None]
            result = gate.check_run(session, run(), options)
        result = gate.record(database, session, result, options)
    for path, render in outputs:
        write_text(path, render(result))
    return result
