"""What every method of `Store` shares: the path, sessions on the store, and checks of output files."""

import functools
import inspect
import logging
import os
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, nullcontext
from pathlib import Path
from typing import Any, Protocol, TypeVar, cast

from evalstore.db import attach, backups, catalog, edits
from evalstore.db.database import Database
from evalstore.db.session import Session, open_session
from evalstore.errors import EvalstoreError
from evalstore.metrics.queries import views, views_digest
from evalstore.options.base import Options
from evalstore.options.values import RunRef, finite
from evalstore.results.base import with_keywords
from evalstore.text.notes import Note
from evalstore.text.output import PathLike

DEFAULT_PATH = "evalstore.duckdb"
F = TypeVar("F", bound=Callable[..., Any])


def _name_keywords(record: logging.LogRecord) -> bool:
    if isinstance(record.args, tuple):
        record.args = tuple(part.with_keywords() if isinstance(part, Note) else part for part in record.args)
    return True


logging.getLogger("evalstore").addFilter(_name_keywords)


def takes(options: type[Options]) -> Callable[[F], F]:
    """Spell out a method's options in its signature and docstring, and name them as keywords in its notes."""

    def describe(method: F) -> F:
        @functools.wraps(method)
        def call(store: "StoreBase", /, *arguments: Any, **keywords: Any) -> Any:
            result = method(store, *arguments, **keywords)
            return result if store._names_flags else with_keywords(result)

        signature, declared = inspect.signature(method), options.declared().values()
        *own, _ = signature.parameters.values()
        kind = inspect.Parameter.KEYWORD_ONLY
        named = [inspect.Parameter(o.name, kind, default=o.default, annotation=o.type.accepts) for o in declared]
        call.__signature__ = signature.replace(parameters=[*own, *named])  # type: ignore[attr-defined]
        lines = "".join(f"\n    {option.name}: {option.help}" for option in declared)
        call.__doc__ = f"{inspect.cleandoc(method.__doc__ or '')}\n\nOptions:{lines}"
        return cast(F, call)

    return describe


class _Versioned(Protocol):
    @property
    def truth_version(self) -> int | None: ...
    @property
    def experiment(self) -> str | None: ...


class StoreBase:
    # The command line sets this, so that notes name its flags.
    _names_flags = False

    def __init__(
        self, path: PathLike | None = None, *, memory_limit: str | None = None, lock_timeout: float = 600
    ) -> None:
        self.path = Path(path or os.environ.get("EVALSTORE_STORE") or DEFAULT_PATH).expanduser()
        self._is_named, self._memory_limit = path is not None, memory_limit
        self._database = Database(self.path, finite(lock_timeout, "--lock-timeout", 0), views, views_digest)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @contextmanager
    def _reading(
        self,
        options: _Versioned | None = None,
        runs: Iterable[RunRef | None] = (),
        *,
        within: Session | None = None,
        **filters: Any,
    ) -> Iterator[Session]:
        """A new session, or the one given `within`, with the store attached.

        Under `--truth-version`, the `runs` read as they score against that version. If none is named, those of the
        experiment that pass the `filters` of `select_runs` do.
        """
        opened = open_session(self._memory_limit) if within is None else nullcontext(within)
        with opened as session, self._database.reading(session):
            if options is not None and options.truth_version is not None:
                from evalstore.ingest.rescore import show_version

                named = [catalog.find_run(session, run, options.experiment) for run in runs if run is not None]
                meant = named or catalog.select_runs(session, options.experiment, **filters)
                show_version(session, meant, options.truth_version)
            yield session

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        with open_session(self._memory_limit) as session, self._database.writing(session):
            yield session

    def _output(self, session: Session, output: PathLike, *, is_backup: bool = False) -> Path:
        path = Path(output).expanduser()
        is_own = self._database.owns(path)
        if is_own or (attach.is_database(session, path) and not (is_backup and backups.is_earlier_copy(session, path))):
            what = f"a store with work that {self.path} lacks" if is_backup and not is_own else "a store"
            raise EvalstoreError(f"{path} is {what}, and would be overwritten. Name another file.")
        if path.exists() and edits.is_input(session, path):
            raise EvalstoreError(f"{path} is an input of a stored run, and would be overwritten. Name another file.")
        return path
