"""A run's rows as Parquet or CSV, with the command that reads them back."""

import shlex
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns.examples import REPEAT_MARK
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import CONTENT
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, each, f
from evalstore.exchange.options import ExportOptions
from evalstore.interface.runs import Run, Written
from evalstore.interface.values import RunRef
from evalstore.metrics.registry import Capability
from evalstore.readers.writing import OutputColumns
from evalstore.scoring.datasets import dataset_of, reading_runs
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import id_and_repeat, text_columns
from evalstore.tasks.examples import all_rows
from evalstore.text.notes import Note
from evalstore.text.output import PathLike
from evalstore.text.wording import plural


class RunExport(OutputColumns):
    """The columns of an export, and the options that make ingest read them back."""

    def __init__(self) -> None:
        super().__init__()
        # A switch has no value.
        self.options: list[tuple[str, str | None]] = []

    def add(self, name: str, value: Expr, *flags: str, text: bool = True) -> None:
        name = self.add_column(name, value, text=text)
        for flag in flags:
            self.option(flag, name)

    def option(self, flag: str, value: str | None = None) -> None:
        self.options.append((flag, value))

    def flags(self) -> Iterator[str]:
        for flag, value in self.options:
            yield from [flag] if value is None else [f"{flag}={value}"] if value.startswith("-") else [flag, value]

    def keywords(self) -> dict[str, Any]:
        found: dict[str, Any] = {}
        for option in IngestOptions.declared().values():
            if given := [value for flag, value in self.options if flag in option.flags]:
                found[option.name] = given if option.type.shell == list[str] else given[0] or True
        return found


def _scores(export: RunExport, dataset: RunDataset, rows: Relation) -> None:
    codes = dataset.schema.score_codes
    if len(codes) > 1 or (codes and Capability.LABEL_SETS in dataset.capabilities):
        scores = each(rows.c.scores, lambda score: f.coalesce(score, constant(0)))  # An unjudged label has none.
        export.add("scores", sa.cast(f.to_json(scores), sa.String), "--score", text=False)
        for code in codes:
            export.option("--class", dataset.classes[code].label)
    elif codes or Capability.CONFIDENCE in dataset.capabilities:
        name = "score" if codes else "confidence"
        export.add(name, f.list_extract(rows.c.scores, constant(1)), f"--{name}", text=False)
    elif Capability.LABEL_SETS in dataset.capabilities:
        # Labels that never occur still count in the averages.
        for found in dataset.classes:
            export.option("--class", found.label)


def _identity(export: RunExport, run: Run) -> None:
    """What the file doesn't hold: the run's name, experiment, time and tags."""
    export.option("--name", run.name)
    if run.experiment != IngestOptions().experiment:
        export.option("--experiment", run.experiment)
    export.option("--at", run.evaluated_at.isoformat())
    for key, value in {**run.tags, **({"labels": run.labelled_by} if run.judge else {})}.items():
        export.option("--tag", f"{key}={value}")


def _are_equal(session: Session, source: Relation, first: Expr, second: Expr) -> bool:
    return session.first(sa.select(first).select_from(source).where(first.is_distinct_from(second))) is None


def _export_run(session: Session, run: StoredRun, path: Path) -> Written:
    run.require_rows("an export")
    dataset = dataset_of(session, run)
    if run.run.estimated:
        dataset = dataset.with_rows(all_rows(dataset))
        said = f"{run} is {run.run.rests_on} examples, so the export has the pending ones too, with an empty truth."
        session.warn_once(Note("pending", said))
    elif run.run.pending:
        left_out = f"The export leaves out {plural(run.run.pending, dataset.task.unit)} of {run} with no truth yet."
        session.warn_once(Note("pending", f"{left_out} `evalstore push` carries those too."))
    export = write_export(session, run, dataset, path)
    return Written(str(path), path.stat().st_size, shlex.join(["evalstore", "ingest", str(path), *export.flags()]))


def write_export(session: Session, run: StoredRun, dataset: RunDataset, path: Path) -> RunExport:
    schema = dataset.schema
    rows = dataset.task.readable(dataset.rows, run.id).subquery()
    export = RunExport()
    if run.run.task != IngestOptions().task:
        export.option("--task", run.run.task)
    extras = [*schema.slices, *schema.kept, *schema.measures, *filter(None, [schema.cluster])]
    identity, repeat = id_and_repeat(rows)
    if schema.has_ids:
        export.add("id", identity if schema.repeat else rows.c.example_id, *(["--id"] if extras else []))
    for name, value in dataset.task.exported(dataset, rows).items():
        export.add(name, value, *([f"--{name}"] if extras and name in ("truth", "prediction") else []))
    if schema.has_content:
        export.add(CONTENT, f.split_part(rows.c.content, REPEAT_MARK, 1))
    if schema.weighted:
        export.add("weight", rows.c.weight, "--weight", text=False)
    if schema.counted:
        export.add("count", rows.c.copies, "--count", text=False)
    _scores(export, dataset, rows)
    for name, value in text_columns(run, dataset, rows).items():
        flags = [flag for flag, names in (("--slice", schema.slices), ("--keep", schema.kept)) if name in names]
        export.add(name, f.coalesce(value, "") if name in schema.slices else value, *flags)
    if schema.repeat:
        export.add(schema.repeat, repeat, "--repeat")
    if schema.cluster and not (schema.repeat and _are_equal(session, rows, rows.c.cluster, identity)):
        export.add(schema.cluster, rows.c.cluster, "--cluster")
    for name in schema.measures:
        # A measure goes by its column's name, so one that is also a slice or kept shares that column.
        value, text = dataset.measure(rows, name), export.columns.get(name)
        if text is not None and _are_equal(session, rows, sa.try_cast(text, sa.Double), value):
            export.option("--measure", name)
        else:
            export.add(name, value, "--measure", text=False)
    if run.run.estimated:
        export.option("--partial")
        # As a slice, it still tells an estimate how the labelled examples were chosen.
        if "drawn" in rows.c:
            export.add("sampled_from", rows.c.drawn, "--slice")
    settings = [("--positive", run.run.positive), ("--scheme", schema.scheme), ("--match", schema.match)]
    settings += [("--background", found.label) for found in dataset.classes if found.background]
    for flag, setting in (*settings, ("--relevant-from", schema.relevant_from), ("--step", run.run.step)):
        if setting is not None:
            export.option(flag, str(setting))
    _identity(export, run.run)
    columns = (value.label(name) for name, value in export.numbered().items())
    export.write(session, sa.select(*columns).select_from(rows).order_by(rows.c.position), path)
    return export


def export(database: Database, name: RunRef, output: PathLike, options: ExportOptions) -> Written:
    with reading_runs(database, [name], options.experiment, options) as session:
        run = catalog.find_run(session, name, options.experiment)
        return _export_run(session, run, output_path(database, session, output))
