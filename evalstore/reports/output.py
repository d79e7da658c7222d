"""Pages to files. The file's ending chooses between HTML, Markdown and LaTeX."""

from collections.abc import Callable, Mapping
from pathlib import Path
from typing import TypeVar

from evalstore.errors import EvalstoreError
from evalstore.reports import history_page, latex, markdown, report_page
from evalstore.results.monitor import History
from evalstore.results.report import Report
from evalstore.text.output import write_text

_MARKDOWN = dict.fromkeys((".md", ".markdown"), markdown.render)

R = TypeVar("R", Report, History)


def _write(path: Path, result: R, page: Callable[[R], str], others: Mapping[str, Callable[[R], str]]) -> R:
    ending = path.suffix.lower()
    # The 9 of report-0.9 names no format.
    if ending[1:2].isalpha() and ending not in (".html", ".htm", *others):
        advice = "For a PDF, print the page from a browser." if ending == ".pdf" else "--format prints other formats."
        raise EvalstoreError(f"Can't write {path}: end its name in {' or '.join(['.html', *others])}. {advice}")
    write_text(path, others.get(ending, page)(result))
    return result


def is_page(path: Path) -> bool:
    return path.suffix.lower() not in (*_MARKDOWN, ".tex")


def write_report(path: Path, report: Report) -> Report:
    return _write(path, report, report_page.render, {**_MARKDOWN, ".tex": latex.render})


def write_history(path: Path, history: History) -> History:
    return _write(path, history, history_page.render, _MARKDOWN)
