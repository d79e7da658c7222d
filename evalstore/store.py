"""The Python API. Each method is the command of the same name, and hands over to one part below.

Those parts are imported where they are used, so that a quick command waits for none that it doesn't need.
"""

import os
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any, Literal, overload

from evalstore import arguments
from evalstore.arguments import Pairs, Texts
from evalstore.db import catalog, edits, formats
from evalstore.db.catalog import RunRef
from evalstore.db.database import Database
from evalstore.db.session import Session, open_session
from evalstore.errors import EvalstoreError
from evalstore.files import PathLike, write_text
from evalstore.metrics.queries import views, views_digest
from evalstore.results import (
    Batch,
    Check,
    Comparison,
    Group,
    History,
    IngestedRun,
    Metrics,
    Report,
    Run,
    ScoredRun,
    Thresholds,
    Written,
)
from evalstore.tabular import Record, Rows
from evalstore.times import Moment, parse_since

DEFAULT_PATH = "evalstore.duckdb"


class Store:
    """A file of evaluation runs. It is created by the first ingest, and is open only during a call.

    Any number of threads and processes may use one store at once. `memory_limit` is a size such as "2GB", past which
    the engine spills to disk; `lock_timeout` is how many seconds to wait for another process.
    """

    def __init__(
        self, path: PathLike | None = None, *, memory_limit: str | None = None, lock_timeout: float = 600
    ) -> None:
        self.path = Path(path or os.environ.get("EVALSTORE_STORE") or DEFAULT_PATH).expanduser()
        self._is_named, self._memory_limit = path is not None, memory_limit
        self._database = Database(self.path, arguments.finite(lock_timeout, "--lock-timeout", 0), views, views_digest)

    def __repr__(self) -> str:
        return f"Store({str(self.path)!r})"

    @overload
    def ingest(self, sources: list[Any] | tuple[Any, ...], /, **options: Any) -> Rows[IngestedRun]: ...
    @overload
    def ingest(self, source: object = ..., /, **options: Any) -> IngestedRun: ...
    @overload
    def ingest(self, first: object, second: object, /, *more: object, **options: Any) -> Rows[IngestedRun]: ...
    def ingest(self, /, *sources: Any, **options: Any) -> IngestedRun | Rows[IngestedRun]:
        """Store a run from each file, folder or data frame: all of them, or none.

        The options are those of `evalstore ingest`. With no source, `truth`, `prediction`, `id`, `weight`, `count`,
        `score` and `confidence` may be lists or arrays, and `slice` and `keep` dicts of them.
        """
        from evalstore.ingest.load import ingest

        with open_session(self._memory_limit) as session:
            runs = ingest(self._database, session, sources, options)
        return Rows(runs) if len(sources) > 1 or any(isinstance(s, list | tuple) for s in sources) else runs[0]

    @overload
    def runs(
        self,
        *,
        experiment: str | None = ...,
        tag: Pairs = ...,
        since: Moment | None = ...,
        sort: str | None = ...,
        group_by: None = ...,
    ) -> Rows[ScoredRun]: ...
    @overload
    def runs(
        self,
        *,
        experiment: str | None = ...,
        tag: Pairs = ...,
        since: Moment | None = ...,
        sort: str | None = ...,
        group_by: str,
    ) -> Rows[Group]: ...
    def runs(
        self,
        *,
        experiment: str | None = None,
        tag: Pairs = (),
        since: Moment | None = None,
        sort: str | None = None,
        group_by: str | None = None,
    ) -> Rows[ScoredRun] | Rows[Group]:
        """The stored runs, oldest first or best first by the metric `sort`, or their means by the tag `group_by`."""
        from evalstore.analysis.listing import list_runs

        filters = (None if since is None else parse_since(since), arguments.pairs(tag, "--tag"))
        if not self._database.exists():
            return Rows[ScoredRun](notes=[f"There is no store at {self.path} yet."])
        with self._reading() as session:
            return list_runs(session, catalog.select_runs(session, experiment, (), *filters), sort, group_by)

    def metrics(
        self,
        run: RunRef,
        *,
        experiment: str | None = None,
        beta: float | None = None,
        zero_division: Literal[0, 1, "0", "1", "skip"] = 0,
        label: object = (),
        by: Texts = (),
        k: int | Iterable[int] = (),
        threshold: float | None = None,
        intervals: bool = False,
        resamples: int = 2000,
        seed: int = 0,
    ) -> Metrics:
        """One run's metrics, classes and confusions, and those of the slices named in `by`."""
        from evalstore.analysis import scoring

        request = scoring.Request(
            arguments.beta(beta),
            arguments.zero_division(zero_division),
            arguments.texts(label),
            arguments.texts(by),
            [arguments.whole(cutoff, "--k", 1) for cutoff in arguments.texts(k)],
            None if threshold is None else arguments.finite(threshold, "--threshold"),
            intervals,
            *arguments.draws(resamples, seed),
        )
        with open_session(self._memory_limit) as session:
            with self._database.reading(session):
                finish = scoring.plan(session, catalog.find_run(session, run, experiment), request)
            return finish()

    def compare(
        self,
        baseline: RunRef,
        *runs: RunRef | Sequence[RunRef],
        experiment: str | None = None,
        metric: str | None = None,
        beta: float | None = None,
        resamples: int = 2000,
        seed: int = 0,
        export: PathLike | None = None,
    ) -> Comparison:
        """Test each run against the baseline. `export` writes every fixed, broken and always wrong example."""
        from evalstore.analysis import comparison

        draws = arguments.draws(resamples, seed)
        with open_session(self._memory_limit) as session:
            with self._database.reading(session):
                found = [catalog.find_run(session, run, experiment) for run in (baseline, *arguments.flat(runs))]
                pending = comparison.gather_named(session, found, metric, arguments.beta(beta))
                if export is not None:
                    from evalstore.analysis.export import export_changes

                    export_changes(session, pending, self._output(session, export))
            return pending.finish(session, *draws)

    def report(
        self,
        *runs: RunRef | Sequence[RunRef],
        experiment: str | None = None,
        baseline: RunRef | None = None,
        metric: str | None = None,
        beta: float | None = None,
        group_by: str | None = None,
        resamples: int = 2000,
        seed: int = 0,
        output: PathLike | None = None,
    ) -> Report:
        """Compare runs, by default the newest of each name, and write the page to `output`: Markdown for .md."""
        from evalstore.analysis import overview
        from evalstore.reports.writing import write_report

        request = overview.Request(
            arguments.flat(runs),
            experiment,
            baseline,
            metric,
            arguments.beta(beta),
            group_by,
            *arguments.draws(resamples, seed),
        )
        with open_session(self._memory_limit) as session:
            with self._database.reading(session):
                path = None if output is None else self._output(session, output)
                finish = overview.plan(session, request)
            result = finish()
        if path is not None:
            write_report(path, result)
        return replace(result, output=None if path is None else str(path))

    def history(
        self,
        *,
        experiment: str | None = None,
        name: Texts = (),
        metric: str | None = None,
        since: Moment | None = None,
        output: PathLike | None = None,
    ) -> History:
        """Each series over time, with the runs at which it shifted, and a page of that in `output`."""
        from evalstore.analysis.history import read_history

        start = None if since is None else parse_since(since)
        with self._reading() as session:
            path = None if output is None else self._output(session, output)
            result = read_history(
                session, catalog.require_runs(session, experiment, arguments.texts(name), start), metric
            )
        if path is not None:
            from evalstore.reports.writing import write_history

            write_history(path, result)
        return result

    def check(
        self,
        run: RunRef,
        *,
        experiment: str | None = None,
        baseline: RunRef | None = None,
        metric: str | None = None,
        alpha: float = 0.01,
        tolerance: float = 0.0,
        min: Pairs = (),
        max: Pairs = (),
        max_drop: Pairs = (),
        junit: PathLike | None = None,
        markdown: PathLike | None = None,
    ) -> Check:
        """The regression gate. The result is false where a rule failed, and the outcome is recorded in the store."""
        from evalstore.analysis import gate
        from evalstore.reports import junit as junit_xml
        from evalstore.reports import markdown as markdown_text

        rules = gate.Rules.parse(baseline, metric, alpha, tolerance, min=min, max=max, max_drop=max_drop)
        with open_session(self._memory_limit) as session:
            with self._database.reading(session):
                wanted = ((junit, junit_xml.render), (markdown, markdown_text.render))
                outputs = [(self._output(session, path), render) for path, render in wanted if path is not None]
                pending = gate.gather(session, catalog.find_run(session, run, experiment), rules)
            result = gate.record(self._database, session, pending.finish(session), rules)
        for path, render in outputs:
            write_text(path, render(result))
        return result

    def thresholds(
        self,
        run: RunRef,
        *,
        experiment: str | None = None,
        label: object = None,
        beta: float = 1.0,
        min_precision: float | None = None,
        min_recall: float | None = None,
    ) -> Thresholds:
        """The threshold with the best F-beta, or the best that meets a floor. `best` is None where none meets it."""
        from evalstore.analysis.curves import thresholds

        given = (("--min-precision", min_precision), ("--min-recall", min_recall))
        floors = [None if floor is None else arguments.finite(floor, flag, 0, 1) for flag, floor in given]
        with self._reading() as session:
            found = catalog.find_run(session, run, experiment)
            return thresholds(
                session, found, None if label is None else str(label), arguments.beta(beta) or 1.0, *floors
            )

    def batch(self, config: PathLike, *, dry_run: bool = False) -> Batch:
        """Ingest and check a batch file's new files, and rebuild its site. A path given here wins over its `store`."""
        from evalstore.batch.running import run_batch

        return run_batch(
            Path(config), self._database, self._memory_limit, store_is_named=self._is_named, dry_run=dry_run
        )

    def sql(self, query: str) -> Rows[Record]:
        """Run one read-only query, usually on the views `run_metrics` and `class_metrics`."""
        from evalstore.db.console import run_query

        with self._reading() as session:
            self._database.refresh_views(session, temporary=True)
            return run_query(session, query)

    def tag(self, run: RunRef, tag: Pairs = (), *, remove: Texts = (), experiment: str | None = None) -> Run:
        """Set and remove a run's tags."""
        tags = arguments.pairs(tag, "The tag")
        with self._writing() as session:
            return edits.retag(session, catalog.find_run(session, run, experiment), tags, arguments.texts(remove))

    def export(self, run: RunRef, output: PathLike, *, experiment: str | None = None) -> Written:
        """Write a run's rows as Parquet or CSV. The result's `ingest` is the command that reads them back."""
        from evalstore.analysis.export import export_run

        with self._reading() as session:
            return export_run(session, catalog.find_run(session, run, experiment), self._output(session, output))

    def delete(
        self, *runs: RunRef | Sequence[RunRef], experiment: str | None = None, dry_run: bool = False
    ) -> Rows[Run]:
        """Remove runs for good, or with `dry_run` only say which they are. Their ids are never used again."""
        with self._reading() if dry_run else self._writing() as session:
            found = {
                run.id: run for run in (catalog.find_run(session, name, experiment) for name in arguments.flat(runs))
            }
            if not dry_run:
                edits.delete(session, list(found.values()))
        return Rows(run.run for run in found.values())

    def backup(self, output: PathLike) -> Written:
        """Write a complete copy of the store. Copying its file is no backup, since a commit may be in its log."""
        with self._reading() as session:
            path = self._output(session, output, is_backup=True)
            self._database.copy(session, path)
        return Written(str(path), path.stat().st_size)

    def compact(self) -> Written:
        """Give back the disk space of deleted runs."""
        with open_session(self._memory_limit) as session:
            self._database.compact(session)
        return Written(str(self.path), self.path.stat().st_size)

    @contextmanager
    def _reading(self) -> Iterator[Session]:
        with open_session(self._memory_limit) as session, self._database.reading(session):
            yield session

    @contextmanager
    def _writing(self) -> Iterator[Session]:
        with open_session(self._memory_limit) as session, self._database.writing(session):
            yield session

    def _output(self, session: Session, output: PathLike, *, is_backup: bool = False) -> Path:
        path = Path(output).expanduser()
        if self._database.owns(path) or (
            formats.is_database(path) and not (is_backup and self._database.is_earlier_copy(session, path))
        ):
            raise EvalstoreError(f"{path} is a store, and would be overwritten. Name another file.")
        if path.exists() and edits.is_input(session, path):
            raise EvalstoreError(f"{path} is an input of a stored run, and would be overwritten. Name another file.")
        return path
