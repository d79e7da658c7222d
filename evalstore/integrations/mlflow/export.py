"""`mlflow-export`: each run's metrics, intervals, tags and report, as a run in MLflow."""

import hashlib
import io
import json
import logging
import math
import posixpath
import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import redirect_stdout
from datetime import datetime
from pathlib import Path
from typing import Any

from evalstore.db import catalog
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.integrations.mlflow.options import MlflowExportOptions
from evalstore.integrations.mlflow.results import MlflowRun, MlflowTransfer
from evalstore.integrations.mlflow.server import UUID_TAG, TrackingServer
from evalstore.interface.results import Rows
from evalstore.interface.runs import Run
from evalstore.interface.values import RunRef
from evalstore.metrics.registry import PER_CLASS
from evalstore.reports.content import report
from evalstore.reports.options import ReportOptions
from evalstore.reports.pages import report_page
from evalstore.scoring import evaluation
from evalstore.scoring.options import MetricsOptions
from evalstore.scoring.results import Metrics
from evalstore.text.notes import Note
from evalstore.text.output import write_text
from evalstore.text.times import now
from evalstore.text.wording import quoted_listing, shorten

log = logging.getLogger("evalstore")

# A digest of what was last exported, which is written last, and the names of the run's own tags at that time.
_STATE_TAG, _KEYS_TAG = "evalstore.exported", "evalstore.tags"
# MLflow allows names of 250 characters, values of 8,000 (5,000 on older servers) and requests of 1 MB.
_NAME_LENGTH, _VALUE_LENGTH, _TAGS_AT_ONCE, _METRICS_AT_ONCE = 180, 5000, 15, 400
_ENDS = ("low", "high")


def _accepted(name: str, *, is_taken: bool = False) -> str:
    """A name that MLflow takes. One that had to change ends in a mark of what it was, so C++ and C# stay apart."""
    is_plain_path = posixpath.normpath(name) == name and not name.startswith((".", "/"))
    if re.fullmatch(r"[\w.\-/ ]+", name) and is_plain_path and len(name) <= _NAME_LENGTH and not is_taken:
        return name
    mark = hashlib.sha256(name.encode(errors="backslashreplace")).hexdigest()[:8]
    return re.sub(r"[^\w\- ]", "_", name)[:_NAME_LENGTH] + f"_{mark}"


def metric_name(name: str) -> str:
    """`recall[fraud]` is `recall.fraud`."""
    if found := re.fullmatch(r"(\w+)\[(.*)\]", name, re.DOTALL):
        return f"{found[1]}.{_accepted(found[2], is_taken=found[2].rpartition('.')[2] in _ENDS)}"
    return _accepted(name)


def tag_name(name: str) -> str:
    return _accepted(name, is_taken=name.startswith(("mlflow.", "evalstore.")))


def _values(result: Metrics) -> dict[str, float | None]:
    named = {"examples": result.run.examples, "unanswered": result.run.unanswered, **result.metrics}
    named |= {f"{name}[{row.label}]": row[name] for row in result.classes for name in PER_CLASS if name in row}
    values = {metric_name(name): value for name, value in named.items()}
    for name, bounds in result.intervals.items():
        values |= {f"{metric_name(name)}.{end}": bound for end, bound in zip(_ENDS, bounds or (), strict=False)}
    return values


def _tags(run: Run, *, with_text: bool) -> dict[str, str]:
    """A warning may quote an example."""
    own = {tag_name(key): value for key, value in run.tags.items()}
    ours = {
        UUID_TAG: run.uuid,
        "evalstore.task": run.task,
        "evalstore.step": None if run.step is None else str(run.step),
        "evalstore.test_set": run.truth.name if run.truth else None,
        "evalstore.labels": ", ".join(filter(None, [run.labelled_by, run.rests_on])),
        "evalstore.warnings": " ".join(it if with_text else it.code for it in run.warnings),
        "mlflow.source.git.commit": run.git_commit,
        _KEYS_TAG: "\n".join(own),
    }
    return {key: shorten(value, _VALUE_LENGTH) for key, value in (own | {k: v for k, v in ours.items() if v}).items()}


def _milliseconds(moment: datetime) -> int:
    return int(moment.timestamp() * 1000)


def _batches(items: Sequence[Any], size: int) -> Iterator[Sequence[Any]]:
    return (items[start : start + size] for start in range(0, len(items), size))


class _Exporter:
    def __init__(self, database: Database, server: TrackingServer, with_report: bool) -> None:
        self.database, self.server, self.with_report = database, server, with_report
        # For each experiment, its name and id in MLflow and the runs that were exported to it, by UUID.
        self.experiments: dict[str, tuple[str, str, dict[str, Any]]] = {}

    def look_up(self, name: str, own: Iterable[str]) -> None:
        """`own` are the experiments here whose runs go to it."""
        client = self.server.client
        with self.server.asking():
            found = client.get_experiment_by_name(name)
            number = found.experiment_id if found else client.create_experiment(name)
        exported = {run.data.tags.get(UUID_TAG): run for run in self.server.runs(number)}
        self.experiments |= dict.fromkeys(own, (name, number, exported))

    def _log(self, target: Any, values: Mapping[str, float | None], tags: Mapping[str, str]) -> None:
        """MLflow can't forget a metric, so one that is no longer defined becomes NaN."""
        client, entities, run_id, old = self.server.client, self.server.entities, target.info.run_id, target.data
        gone = {name: None for name in old.metrics if name.partition(".")[0] in {*PER_CLASS, *values}}
        metrics = [
            entities.Metric(name, math.nan if value is None else float(value), _milliseconds(now()), 0)
            for name, value in {**gone, **values}.items()
            if old.metrics.get(name) != value
        ]
        for batch in _batches(metrics, _METRICS_AT_ONCE):
            client.log_batch(run_id, metrics=batch, synchronous=True)
        ours = {*old.tags.get(_KEYS_TAG, "").split("\n"), *(key for key in old.tags if key.startswith("evalstore."))}
        for key in ours & old.tags.keys() - tags.keys():
            client.delete_tag(run_id, key)
        news = [entities.RunTag(key, value) for key, value in tags.items() if old.tags.get(key) != value]
        for batch in _batches(news, _TAGS_AT_ONCE):
            client.log_batch(run_id, tags=batch, synchronous=True)

    def export(self, session: Session, run_id: int) -> MlflowRun:
        with self.database.reading(session):
            stored = catalog.find_run(session, run_id)
            run, plain = stored.run, evaluation.metrics_of(session, stored, MetricsOptions())
            there, number, exported = self.experiments[run.experiment]
            target, tags = exported.get(run.uuid), _tags(run, with_text=self.with_report)
            content = [run.test_set, _values(plain), tags, self.with_report]
            state = hashlib.sha256(json.dumps(content, sort_keys=True).encode()).hexdigest()
            if target and target.data.tags.get(_STATE_TAG) == state:
                return MlflowRun(run.id, run.name, "unchanged", there, target.info.run_id)
            values = _values(evaluation.metrics_of(session, stored, MetricsOptions(intervals=True)))
            page = report.report_of(session, [run], ReportOptions()) if self.with_report and run.examples else None
        path = Path(session.scratch, "report.html")
        if page:
            write_text(path, report_page.render(page))
        client, time, action = self.server.client, _milliseconds(run.evaluated_at), "updated" if target else "created"
        with self.server.asking():
            target = target or client.create_run(number, time, {UUID_TAG: run.uuid}, shorten(run.name, _NAME_LENGTH))
            self._log(target, values, tags)
            if page:
                client.log_artifact(target.info.run_id, str(path))
            with redirect_stdout(io.StringIO()):  # It prints links, which would spoil --format json.
                client.set_terminated(target.info.run_id, end_time=time)
            client.set_tag(target.info.run_id, _STATE_TAG, state, synchronous=True)
        return MlflowRun(run.id, run.name, action, there, target.info.run_id)


def export_runs(database: Database, names: Sequence[RunRef], options: MlflowExportOptions) -> MlflowTransfer:
    """A run that fails stops no other."""
    with database.reading() as session:
        named = [catalog.find_run(session, name, options.experiment) for name in names]
        runs = [
            *{it.id: it.run for it in named or catalog.require_runs(session, options.experiment, (), None)}.values()
        ]
    server = TrackingServer(options.tracking_uri)
    exporter, done, errors = _Exporter(database, server, not options.no_report), [], []
    own = list(dict.fromkeys(run.experiment for run in runs))
    for name, sent in ({options.to_experiment: own} if options.to_experiment else {it: [it] for it in own}).items():
        exporter.look_up(name, sent)
    for number, run in enumerate(runs, 1):
        log.info("Exporting %s (%s of %s)", run.name, f"{number:,}", f"{len(runs):,}")
        try:
            with database.session() as session:
                done.append(exporter.export(session, run.id))
        except EvalstoreError as error:
            errors.append(f"{catalog.title(run)} was not exported. {error.with_flags}")
    keys = sorted({key for run in runs for key in run.tags if tag_name(key) != key})
    text = (
        f"MLflow can't take the tags {quoted_listing(keys)}, so they are {quoted_listing(map(tag_name, keys))} there."
    )
    return MlflowTransfer(server.name, Rows(done), tuple(errors), (Note("names_mapped", text),) if keys else ())
