"""The files that a job's pattern matches, with the name and time that each one's path gives it."""

import glob
import os
import re
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from evalstore.batch.config import Job
from evalstore.errors import EvalstoreError
from evalstore.readers import sources
from evalstore.text.times import parse_time
from evalstore.text.wording import quoted

_PIECES = {
    "{name}": ("*", r"(?P<name>[^/]+?)"),
    "{date}": ("*", r"(?P<date>\d{4}-?\d\d-?\d\d(?:[T_]\d\d(?:[-:]?\d\d){1,2})?)"),
    "**/": ("**/", r"(?:[^/]+/)*"),
    "*": ("*", r"[^/]*"),
    "?": ("?", r"[^/]"),
}


@dataclass(frozen=True)
class FoundFile:
    path: Path
    # The path as the pattern spells it, which is what the store remembers.
    shown: str
    name: str
    date: str | None
    # Another match that only chance gave the same name and date.
    rival: str | None = None

    def require_own_name(self) -> None:
        if self.rival is not None:
            raise EvalstoreError(
                f"{self.shown} and {self.rival} would both be runs of {quoted(self.name)}. Put {{name}} in files to "
                "keep them apart, or set name if they are one series."
            )

    def truth_path(self, job: Job) -> str | None:
        truth = job.options.get("truth_file")
        return Path(fill(truth, self.name, self.date)).expanduser().as_posix() if truth else None

    def options(self, job: Job, folder: Path, time: datetime) -> dict[str, Any]:
        """The path gives the name and the time, unless the job takes them from a column."""
        own = {"name": self.name, "at": time}
        options = {**job.options, **{key: item for key, item in own.items() if f"{key}_from" not in job.options}}
        if truth := self.truth_path(job):
            options["truth_file"] = None if "test_set" in job.options else folder / truth
        return options

    def time(self, job: Job) -> datetime:
        if self.date is not None:
            digits = re.sub(r"\D", "", self.date).ljust(14, "0")
            try:
                return datetime.strptime(digits, "%Y%m%d%H%M%S").replace(tzinfo=UTC)
            except ValueError:
                raise EvalstoreError(f"{self.shown}: {quoted(self.date)} is no date. Rename the file.") from None
        if "at" in job.options:
            return parse_time(job.options["at"])
        parts = sources.parts_of(self.path) if self.path.is_dir() else []
        return datetime.fromtimestamp(max(path.stat().st_mtime for path in parts or [self.path]), UTC)


def fill(template: str, name: str, date: str | None) -> str:
    return re.sub(r"\{(name|date)\}", lambda found: name if found[1] == "name" else date or "", template)


def translate(files: str) -> tuple[str, re.Pattern[str]]:
    """A pattern as a glob, and as a regular expression that picks out its placeholders."""
    pattern, wildcard, expression = Path(files).expanduser().as_posix(), "", ""
    for piece in re.split(r"(\{\w*\}|\*\*/|[*?])", pattern):
        if piece not in _PIECES and re.fullmatch(r"\{\w*\}", piece):
            raise EvalstoreError(f"files = {quoted(pattern)} has {piece}, but only {{name}} and {{date}} are known.")
        as_glob, as_expression = _PIECES.get(piece, (glob.escape(piece), re.escape(piece)))
        again = piece in ("{name}", "{date}") and as_expression in expression
        wildcard += "" if as_glob == "*" and wildcard.endswith("*") else as_glob
        expression += f"(?P={piece[1:-1]})" if again else as_expression
    return wildcard, re.compile(expression)


def _default_name(job: Job, path: Path, shown: str) -> str:
    """For a pattern with no {name}. It must not depend on which other files have come."""
    pattern = Path(job.files).expanduser().parts
    if "{date}" in pattern[-1]:
        return job.experiment
    wild = [index for index, part in enumerate(pattern) if re.search(r"[*?]", part)]
    if not wild or wild[-1] == len(pattern) - 1 or "{date}" in job.files:
        return sources.stem(path)
    # Every match has the same stem, so the folders that vary tell them apart.
    return "/".join(Path(shown).parts[wild[0] : wild[-1] + 1 - len(pattern)]) or sources.stem(path)


def match(files: str, folder: Path) -> tuple[dict[str, dict[str, str]], list[str]]:
    """The paths that match, in order and with their placeholders, and those that only lack a date to do so."""
    wildcard, expression = translate(files)
    paths = sorted(path.replace(os.sep, "/") for path in glob.glob(wildcard, root_dir=folder, recursive=True))  # noqa: PTH207
    matches = {path: found.groupdict() for path in paths if (found := expression.fullmatch(path))}
    return matches, [path for path in paths if path not in matches]


def find_files(job: Job, folder: Path) -> tuple[list[FoundFile], list[str]]:
    """A job's files, and the paths that were passed over for having no date."""
    matches, undated = match(job.files, folder)
    found, template = [], str(job.options.get("name", "{name}"))
    alike: dict[tuple[str, str | None], list[str]] = {}
    for shown, fields in matches.items():
        name, date = fields.get("name") or _default_name(job, folder / shown, shown), fields.get("date")
        found.append(FoundFile(folder / shown, shown, fill(template, name, date), date))
        alike.setdefault((found[-1].name, date), []).append(shown)
    if "{name}" in template and "{name}" not in job.files and "name_from" not in job.options:
        found = [
            replace(file, rival=next((other for other in alike[file.name, file.date] if other != file.shown), None))
            for file in found
        ]
    return found, undated
