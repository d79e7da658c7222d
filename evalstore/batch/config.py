"""A batch file, checked in full before any work starts."""

import json
import re
import tomllib
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from datetime import timedelta
from pathlib import Path
from typing import Any

import msgspec

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.interface.options import Options
from evalstore.interface.values import PATH, RUN, SOURCE, texts
from evalstore.metrics import names
from evalstore.monitor.deliveries import Deadlines
from evalstore.monitor.options import GateRules
from evalstore.reports.options import ReportOptions
from evalstore.tasks.options import checked_options
from evalstore.text.flags import as_keys
from evalstore.text.times import parse_duration
from evalstore.text.wording import listing, nearest, quoted


@dataclass(frozen=True)
class Job:
    files: str
    # As `ingest` takes them. `truth_file` and `name` may hold {name} and {date}.
    options: Mapping[str, Any]
    rules: GateRules | None
    deadlines: Deadlines
    # The series that expect no more runs.
    retired: Sequence[str]
    # The absolute path of the batch file.
    batch: Path

    @property
    def max_age(self) -> timedelta | None:
        return self.deadlines.max_age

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
    # A folder or URL that is pulled from first, and pushed to afterwards.
    remote: str | Path | None = None
    # As `report` takes it, for the site's pages.
    examples: int | None = None
    # Apprise URLs, which may hold secrets, and where the site is published.
    notify: tuple[str, ...] = field(default=(), repr=False)
    site_url: str | None = None


def explain(error: Exception) -> str:
    """An error's message, with options spelt as in a batch file."""
    if not isinstance(error, EvalstoreError):
        return str(error)
    return as_keys(error.template, {*IngestOptions.declared(), *GateRules.declared(), "examples"})


class _File(msgspec.Struct, forbid_unknown_fields=True):
    store: str | None = None
    site: str | None = None
    notice: str | None = None
    remote: str | None = None
    examples: Any = None
    notify: Any = None
    site_url: str | None = None
    job: Any = None


def _keys_of(options: type[Options], **own: Any) -> type[msgspec.Struct]:
    """A table with a command's options, which check their own values. A file or a run can only be named here."""
    kinds = {name: str | None if it.type in (PATH, RUN, SOURCE) else Any for name, it in options.declared().items()}
    fields = [(name, kind, None) for name, kind in (own | kinds).items()]
    return msgspec.defstruct(options.command, fields, forbid_unknown_fields=True)


def _read(table: Any, schema: type[msgspec.Struct], what: str) -> dict[str, Any]:
    """The keys that are given. They may be spelt as on the command line."""
    if isinstance(table, dict):
        table = {{"class": "classes"}.get(key, key.replace("-", "_")): item for key, item in table.items()}
    try:
        msgspec.convert(table, schema)
    except msgspec.ValidationError as error:
        known = schema.__struct_fields__
        if unknown := re.fullmatch("Object contains unknown field `(.*)`", str(error), re.DOTALL):
            hint = nearest(unknown[1], known) or f" The keys are {listing(known, 60)}."
            raise EvalstoreError(f"{what} has the unknown key {quoted(unknown[1])}.{hint}") from None
        if key := re.search(r"at `\$\.(\w+)(\[\d+\])?`$", str(error)):
            raise EvalstoreError(f"{key[1]} must be text in quotes, not {quoted(table[key[1]])}.") from None
        raise EvalstoreError(f"{what} must be a table of keys, not {quoted(table)}.") from None
    return dict(table)


def _rules(check: Mapping[str, Any], folder: Path) -> GateRules:
    declared = GateRules.declared()
    files = {
        key: folder / Path(item).expanduser() for key, item in check.items() if declared[key].type in (PATH, SOURCE)
    }
    rules = GateRules.parse({**check, **files})
    for name in [*(name for _, name, _ in rules.limits), *filter(None, [rules.metric])]:
        names.parse(name, lambda label: (label, label))
    return rules


def _job(given: Any, number: int, batch: Path) -> Job:
    either = dict.fromkeys(("max_age", "max_wait"), Any)
    keys = _keys_of(IngestOptions, files=str | None, check=Any, retired=str | list[str] | None, **either)
    options = _read(given, keys, f"job {number}")
    files, check, retired = (options.pop(key, None) for key in ("files", "check", "retired"))
    limits = {key: options.pop(key) for key in either if key in options}
    if not files:
        raise EvalstoreError(f'job {number} needs files, such as files = "incoming/{{name}}/{{date}}.csv".')
    if check is not None:
        check = _read(check, _keys_of(GateRules, **either), f"the check of job {number}")
        limits |= {key: check.pop(key) for key in either if key in check}
    # With a test set, the truth file updates that, and is no option of the runs.
    checked_options({key: item for key, item in options.items() if key != "truth_file" or "test_set" not in options})
    rules = _rules(check, batch.parent) if check or (check is not None and not limits) else None
    age, wait = (parse_duration(limits[key]) if key in limits else None for key in either)
    return Job(files, options, rules, Deadlines(age, wait), texts(retired), batch.parent.resolve() / batch.name)


def load(path: Path) -> Config:
    try:
        top = _File(**_read(tomllib.loads(path.read_text(encoding="utf-8-sig")), _File, "the file"))
        if not isinstance(top.job, list) or not top.job:
            raise EvalstoreError("there is no job. Begin each with a line that says [[job]].")
        store, site = (None if it is None else path.parent / Path(it).expanduser() for it in (top.store, top.site))
        jobs = tuple(_job(job, number, path) for number, job in enumerate(top.job, 1))
        is_folder = top.remote and "://" not in top.remote
        remote = path.parent / Path(str(top.remote)).expanduser() if is_folder else top.remote
        examples = ReportOptions.parse({"examples": top.examples}).examples
        notify = [top.notify] if isinstance(top.notify, str) else top.notify or []
        if not (isinstance(notify, list) and all(isinstance(url, str) for url in notify)):
            raise EvalstoreError('notify must be a list of URLs in quotes, such as ["slack://${SLACK_TOKEN}"].')
        return Config(path.parent, store, site, top.notice, jobs, remote, examples, tuple(notify), top.site_url)
    except OSError as error:
        raise EvalstoreError(f"Can't read {path}: {error.strerror}.") from error
    except RecursionError:
        raise EvalstoreError(f"{path} has lists or tables that are nested too deeply to be a batch file.") from None
    except UnicodeDecodeError:
        raise EvalstoreError(f"{path} is not UTF-8 text, as TOML must be. Save it as UTF-8.") from None
    except (tomllib.TOMLDecodeError, EvalstoreError) as error:
        raise EvalstoreError(f"{path}: {explain(error)}") from error
