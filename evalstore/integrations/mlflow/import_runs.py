"""`mlflow-import`: the predictions that an experiment's runs logged, as runs."""

import logging
import posixpath
import tempfile
from collections import defaultdict
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.database import Database
from evalstore.db.session import Row, Session
from evalstore.db.sql import among
from evalstore.errors import EvalstoreError
from evalstore.ingest.load import ingest
from evalstore.integrations.mlflow.options import MlflowImportOptions
from evalstore.integrations.mlflow.results import MlflowRun, MlflowTransfer
from evalstore.integrations.mlflow.server import UUID_TAG, TrackingServer
from evalstore.interface.results import Rows
from evalstore.readers import sources
from evalstore.tasks.options import checked_options
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.times import now
from evalstore.text.wording import nearest, plural, quoted, quoted_listing

log = logging.getLogger("evalstore")

_LACKING = "no artifact"


def _time(milliseconds: int) -> datetime:
    return datetime.fromtimestamp(milliseconds / 1000, UTC)


def _find_experiment(server: TrackingServer, name: str) -> Any:
    """By its name or, failing that, its id."""
    with server.asking():
        found = server.client.get_experiment_by_name(name)
        known = [] if found else list(server.client.search_experiments())
    if found := found or next((it for it in known if it.experiment_id == name), None):
        return found
    names = [it.name for it in known]
    hint = nearest(name, names) or (f" It has {quoted_listing(names, 8)}." if names else "")
    raise EvalstoreError(f"MLflow at {server.name} has no experiment {quoted(name)}.{hint}")


class _Importer:
    def __init__(
        self,
        database: Database,
        server: TrackingServer,
        artifact: str,
        given: Mapping[str, Any],
    ) -> None:
        self.database, self.server = database, server
        self.artifact, self.given, self.options = posixpath.normpath(artifact.strip("/")), given, checked_options(given)
        # What the runs that lack the artifact have in its folder.
        self.seen_instead: set[str] = set()
        self.held: defaultdict[str, list[Row]] = defaultdict(list)
        if database.exists():
            runs = tables.runs.c
            query = sa.select(tables.runs).where(
                runs.experiment == self.options.experiment, runs.superseded_at.is_(None)
            )
            with database.reading() as session:
                for row in session.rows(query):
                    self.held[row.source].append(row)

    def _download(self, run_id: str, folder: str) -> Path | None:
        client = self.server.client
        with self.server.asking():
            paths = {it.path for it in client.list_artifacts(run_id, posixpath.dirname(self.artifact) or None)}
            if self.artifact not in paths:
                self.seen_instead |= paths
                return None
            return Path(client.download_artifacts(run_id, self.artifact, folder))

    def _keywords(self, run: Any) -> dict[str, Any]:
        """What the user gave wins over what MLflow knows."""
        known = {"name": run.info.run_name or run.info.run_id, "at": _time(run.info.start_time or 0)}
        params = {key: value for key, value in run.data.params.items() if key not in self.options.tag_from}
        keywords = {key: value for key, value in known.items() if f"{key}_from" not in self.given}
        return {**keywords, **self.given, "tag": {**params, **self.options.tag}}

    def _ingest(self, run: Any, path: Path, source: str, earlier: Sequence[Row]) -> list[tuple[int, str, str]]:
        runs, taken = tables.runs.c, set[int]()

        def also(session: Session, run_id: int) -> None:
            """A run's source is its artifact, by which it is known next time. It replaces what that held before."""
            taken.add(run_id)
            update, stored = sa.update(tables.runs), catalog.find_run(session, run_id).run
            if stored.source == str(path.resolve()):
                commit = run.data.tags.get("mlflow.source.git.commit")
                session.run(
                    update.where(runs.run_id == run_id).values(source=source, git_commit=commit, provenance=None)
                )
            session.run(update.where(runs.run_id == run_id).values(superseded_at=None, superseded_by=None))
            if replaced := [old.run_id for old in earlier if old.run_id not in taken and old.name == stored.name]:
                values = {"superseded_at": catalog.naive(now()), "superseded_by": stored.uuid}
                session.run(update.where(among(runs.run_id, replaced)).values(values))

        with self.database.session() as session:
            found = ingest(self.database, session, [path], self._keywords(run), also, repeatable=True)
        return [(it.id, it.name, "unchanged" if it.retry else "ingested") for it in found]

    def take(self, run: Any) -> list[tuple[int | None, str, str]]:
        """The id, name and action of each run that one MLflow run gives."""
        source = f"runs:/{run.info.run_id}/{self.artifact}"
        earlier = self.held[source]
        unchanged: list[tuple[int | None, str, str]] = [(row.run_id, row.name, "unchanged") for row in earlier]
        # A run that was still going when it was imported may have logged more since.
        ended = run.info.end_time and catalog.naive(_time(run.info.end_time))
        if earlier and ended and all(ended <= row.ingested_at for row in earlier):
            return unchanged
        with tempfile.TemporaryDirectory(prefix="evalstore-") as folder:
            if (path := self._download(run.info.run_id, folder)) is None:
                return unchanged or [(None, run.info.run_name, _LACKING)]
            if earlier and earlier[0].digest == sources.file_digest(path):
                return unchanged
            try:
                return [*self._ingest(run, path, source, earlier)]
            except EvalstoreError as error:
                raise EvalstoreError(error.template.replace(str(path), self.artifact)) from error


def import_runs(
    database: Database, name: str, options: MlflowImportOptions, keywords: Mapping[str, Any]
) -> MlflowTransfer:
    """`keywords` are options of `ingest`. A run that can't be read stops no other."""
    server = TrackingServer(options.tracking_uri)
    database.check_writable()
    experiment = _find_experiment(server, name)
    importer = _Importer(database, server, options.artifact, {"experiment": experiment.name, **keywords})
    runs = [run for run in server.runs(experiment.experiment_id) if UUID_TAG not in run.data.tags]
    done, errors, unfinished = list[MlflowRun](), [], []
    for number, run in enumerate(runs, 1):
        info = run.info
        log.info("Importing %s (%s of %s)", info.run_name, f"{number:,}", f"{len(runs):,}")
        try:
            taken = importer.take(run)
        except EvalstoreError as error:
            errors.append(f"The MLflow run {quoted(info.run_name)} ({info.run_id}) was skipped. {error.with_flags}")
            taken = [(None, info.run_name, "failed")]
        done += [MlflowRun(*found, experiment.name, info.run_id) for found in taken]
        unfinished += [info.run_name] if info.status != "FINISHED" and taken[0][2] == "ingested" else []

    notes = [] if runs else [Note("no_runs", f"The MLflow experiment {quoted(experiment.name)} has no runs to import.")]
    if lacking := [run.name for run in done if run.action == _LACKING]:
        text = f"{quoted(importer.artifact)} is missing from {plural(len(lacking), 'run')}: {quoted_listing(lacking)}."
        if len(lacking) < len(done):
            notes.append(Note("no_artifact", text))
        else:
            others = sorted(importer.seen_instead)
            errors.append(
                f"{text} Check {flag('--artifact')}." + (f" They have {quoted_listing(others, 8)}." if others else "")
            )
    if unfinished:
        text = f"MLflow doesn't list {quoted_listing(unfinished)} as finished, so the predictions may be incomplete."
        notes.append(Note("unfinished_runs", text))
    return MlflowTransfer(server.name, Rows(done), tuple(errors), tuple(notes))
