"""Pages to files. The file's ending chooses between HTML, Markdown and LaTeX."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from pathlib import Path
from typing import TypeVar

from evalstore.reports import history_page, latex, markdown, report_page
from evalstore.results.monitor import History
from evalstore.results.report import Report
from evalstore.text.notes import Note
from evalstore.text.output import write_text

_MARKDOWN = dict.fromkeys((".md", ".markdown"), markdown.render)

R = TypeVar("R", Report, History)


def _write(path: Path, result: R, page: Callable[[R], str], others: Mapping[str, Callable[[R], str]]) -> R:
    """The result, with a note where the file's name promises another format than it holds."""
    ending = path.suffix.lower()
    write_text(path, others.get(ending, page)(result))
    if ending in ("", ".html", ".htm", *others):
        return result
    advice = "For a PDF, open it in a browser and print it." if ending == ".pdf" else "--format prints other formats."
    note = Note("written_as_html", f"{path} holds an HTML page, despite its name: end the name in .html. {advice}")
    return replace(result, notes=(*result.notes, note))


def is_page(path: Path) -> bool:
    return path.suffix.lower() not in (*_MARKDOWN, ".tex")


def write_report(path: Path, report: Report) -> Report:
    return _write(path, report, report_page.render, {**_MARKDOWN, ".tex": latex.render})


def write_history(path: Path, history: History) -> History:
    return _write(path, history, history_page.render, _MARKDOWN)
