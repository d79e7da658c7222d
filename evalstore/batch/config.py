"""A batch file, checked in full before any work starts."""

import json
import tomllib
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from datetime import timedelta
from pathlib import Path
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.ingest.prepare import checked_options
from evalstore.metrics import names
from evalstore.options.ingest import IngestOptions
from evalstore.options.monitor import GateRules
from evalstore.text.times import parse_duration
from evalstore.text.wording import listing, nearest, quoted

_TOP = ("store", "site", "notice", "job")
_CHECK = (*GateRules.declared(), "max_age")


@dataclass(frozen=True)
class Job:
    files: str
    # As `ingest` takes them. `truth_file` and `name` may hold {name} and {date}.
    options: Mapping[str, Any]
    rules: GateRules | None
    max_age: timedelta | None

    @property
    def experiment(self) -> str:
        return str(self.options.get("experiment", IngestOptions().experiment))

    @property
    def key(self) -> str:
        """What the store remembers this job's files under. Moving the folder or editing `files` doesn't change it."""
        return json.dumps([self.experiment, self.options.get("name")])


@dataclass(frozen=True)
class Config:
    folder: Path
    store: Path | None
    site: Path | None
    # A line at the top of the site's index.
    notice: str | None
    jobs: tuple[Job, ...]


def _table(value: Any, known: Collection[str], what: str) -> dict[str, Any]:
    if not isinstance(value, dict):
        raise EvalstoreError(f"{what} must be a table of keys, not {quoted(value)}.")
    table = {{"class": "classes"}.get(key, key.replace("-", "_")): item for key, item in value.items()}
    for key in table:
        if key not in known:
            raise EvalstoreError(
                f"{what} has the unknown key "
                f"{quoted(key)}.{nearest(key, known) or f' The keys are {listing(known, 40)}.'}"
            )
    return table


def _text(table: Mapping[str, Any], key: str) -> str | None:
    if not isinstance(value := table.get(key), str | None):
        raise EvalstoreError(f"{key} must be text in quotes, not {quoted(value)}.")
    return value


def _job(given: Any, number: int) -> Job:
    options = _table(given, ["files", "check", "max_age", *IngestOptions.declared()], f"job {number}")
    files = _text(options, "files")
    if not files:
        raise EvalstoreError(f'job {number} needs files, such as files = "incoming/{{name}}/{{date}}.csv".')
    check = _table(options["check"], _CHECK, f"the check of job {number}") if "check" in options else None
    max_age = (check or {}).pop("max_age", options.get("max_age"))
    options = {key: value for key, value in options.items() if key not in ("files", "check", "max_age")}
    _text(options, "truth_file")
    checked_options(options)
    rules = None
    if check or (check is not None and max_age is None):
        _text(check, "baseline")
        rules = GateRules.parse(check)
        for name in [*(name for _, name, _ in rules.limits), *filter(None, [_text(check, "metric")])]:
            names.parse(name, lambda label: (label, label))
    return Job(files, options, rules, None if max_age is None else parse_duration(max_age))


def load(path: Path) -> Config:
    try:
        top = _table(tomllib.loads(path.read_text(encoding="utf-8-sig")), _TOP, "the file")
        if not isinstance(jobs := top.get("job"), list) or not jobs:
            raise EvalstoreError("there is no job. Begin each with a line that says [[job]].")
        store, site = (
            None if (place := _text(top, key)) is None else path.parent / Path(place).expanduser()
            for key in ("store", "site")
        )
        return Config(
            path.parent,
            store,
            site,
            _text(top, "notice"),
            tuple(_job(job, number) for number, job in enumerate(jobs, 1)),
        )
    except OSError as error:
        raise EvalstoreError(f"Can't read {path}: {error.strerror}.") from error
    except UnicodeDecodeError:
        raise EvalstoreError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, EvalstoreError) as error:
        raise EvalstoreError(f"{path}: {error}") from error
