"""Pages to files. The file's ending chooses between HTML and Markdown."""

from pathlib import Path

from evalstore.reports import history_page, markdown, report_page
from evalstore.results.monitor import History
from evalstore.results.report import Report
from evalstore.text.output import write_text


def _is_markdown(path: Path) -> bool:
    return path.suffix.lower() in (".md", ".markdown")


def write_report(path: Path, report: Report) -> None:
    write_text(path, markdown.render(report) if _is_markdown(path) else report_page.render(report))


def write_history(path: Path, history: History) -> None:
    write_text(path, markdown.render(history) if _is_markdown(path) else history_page.render(history))
