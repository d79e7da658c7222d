"""Rows to Parquet or CSV: a whole run, or the examples that differ between runs."""

import shlex
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from evalstore.compare import changes as changed_examples
from evalstore.compare import outcomes
from evalstore.compare.comparison import PreparedComparison, paired_group
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, double, f
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.options.ingest import IngestOptions
from evalstore.readers.examples import REPEAT_MARK
from evalstore.readers.table import CONTENT
from evalstore.readers.writing import free_name, write_rows
from evalstore.results.runs import Run, Written
from evalstore.scoring.columns import id_and_repeat, merged, slice_columns, text_columns
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks.base import RunDataset
from evalstore.text.notes import Note
from evalstore.text.wording import plural


class _Export:
    """The columns of an export, and the options that make ingest read them back."""

    def __init__(self) -> None:
        self.columns: dict[str, Expr] = {}
        self.texts: list[bool] = []
        self.options: list[str] = []

    def add(self, name: str, value: Expr, *flags: str, text: bool = True) -> None:
        name = free_name(name, list(self.columns))
        self.columns[name] = value
        self.texts.append(text)
        for flag in flags:
            self.option(flag, name)

    def option(self, flag: str, value: str) -> None:
        self.options += [f"{flag}={value}"] if value.startswith("-") else [flag, value]


def _scores(export: _Export, dataset: RunDataset, rows: Relation) -> None:
    codes = dataset.schema.score_codes
    if len(codes) > 1 or (codes and Capability.LABEL_SETS in dataset.capabilities):
        export.add("scores", sa.cast(f.to_json(rows.c.scores), sa.String), "--score", text=False)
        for code in codes:
            export.option("--class", dataset.classes[code].label)
    elif codes or Capability.CONFIDENCE in dataset.capabilities:
        name = "score" if codes else "confidence"
        export.add(name, f.list_extract(rows.c.scores, constant(1)), f"--{name}", text=False)
    elif Capability.LABEL_SETS in dataset.capabilities:
        # Labels that never occur still count in the averages.
        for found in dataset.classes:
            export.option("--class", found.label)


def _identity(export: _Export, run: Run) -> None:
    """What the file doesn't hold: the run's name, experiment, time and tags."""
    export.option("--name", run.name)
    if run.experiment != IngestOptions().experiment:
        export.option("--experiment", run.experiment)
    export.option("--at", run.evaluated_at.isoformat())
    for key, value in run.tags.items():
        export.option("--tag", f"{key}={value}")


def _are_equal(session: Session, source: Relation, first: Expr, second: Expr) -> bool:
    return session.first(sa.select(first).select_from(source).where(first.is_distinct_from(second))) is None


def export_run(session: Session, run: StoredRun, path: Path) -> Written:
    run.require_rows("an export")
    dataset, schema = dataset_of(session, run), run.schema
    if run.run.pending:
        left_out = f"The export leaves out {plural(run.run.pending, dataset.task.unit)} of {run} with no truth yet."
        session.warn_once(Note("pending", f"{left_out} `evalstore push` carries those too."))
    rows = dataset.task.readable(dataset.rows, run.id).subquery()
    export = _Export()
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
    for flag, setting in (("--positive", run.run.positive), ("--scheme", schema.scheme)):
        if setting is not None:
            export.option(flag, setting)
    _identity(export, run.run)
    columns = (value.label(f"c{index}") for index, value in enumerate(export.columns.values()))
    ordered = session.stage(sa.select(*columns).select_from(rows).order_by(rows.c.position))
    write_rows(session, ordered, list(export.columns), export.texts, path, marked=True)
    return Written(str(path), path.stat().st_size, shlex.join(["evalstore", "ingest", str(path), *export.options]))


_CHANGE = ("id", "change", "truth", "baseline_prediction", "prediction")
_VALUES = ("baseline_value", "value")


@dataclass(frozen=True)
class _Part:
    """The rows that one run, or all the runs together, give to a file of changes."""

    run: str
    source: Relation
    listed: Relation
    kept: Mapping[str, Expr]
    slices: Mapping[str, Expr]
    values: Sequence[Expr]


def _part(
    name: str,
    runs: Sequence[StoredRun],
    datasets: Sequence[RunDataset],
    examples: tuple[Select, list[str]],
    spec: MetricSpec,
    averaging: Averaging,
) -> _Part:
    listed = source = examples[0].subquery()
    sides = [outcomes.assessed(run, dataset, spec, averaging) for run, dataset in zip(runs, datasets, strict=True)]
    for side in sides:
        source = source.join(side, side.c.id == listed.c.id)  # type: ignore[assignment]
    kept = {column: listed.c[f"kept{index}"] for index, column in enumerate(examples[1])}
    slices = merged([slice_columns(*side) for side in zip(runs, datasets, sides, strict=True)][::-1])
    # Examples that every run gets wrong belong to no one run, and so have no value of their own.
    return _Part(
        name, source, listed, kept, slices, [sides[0].c.value, sides[1].c.value if name else double(sa.null())]
    )


def export_changes(session: Session, pending: PreparedComparison, path: Path) -> None:
    """Every example that each run fixed or broke, and those that all runs get wrong."""
    contrasts = [item.contrast for item in pending.explained]
    group, datasets = paired_group(contrasts)
    if len(group) < 2:
        for run in (run for found in contrasts for run in found.runs):
            run.require_rows("--export")
        raise EvalstoreError("No run is paired with the baseline, so there are no changed examples to export.")
    metric = pending.spec, pending.averaging
    parts = [
        _part(
            pending.names[c.runs[1].id],
            c.runs,
            c.datasets,
            changed_examples.changed(c.runs, c.datasets, *metric),
            *metric,
        )
        for c in contrasts
        if c.runs[1] in group[1:]
    ]
    parts.append(_part("", group, datasets, changed_examples.always_wrong(group, datasets), *metric))
    kept = list(dict.fromkeys(name for part in parts for name in part.kept))
    others = list(dict.fromkeys([*kept, *(name for part in parts for name in part.slices)]))
    selects = []
    for number, part in enumerate(parts):
        texts = [{**part.slices, **part.kept}.get(name, sa.cast(sa.null(), sa.String)) for name in others]
        columns = [sa.literal(part.run), *(part.listed.c[name] for name in _CHANGE), *texts, *part.values]
        order = constant(number).label("part"), part.listed.c.change, part.listed.c.position
        labelled = (column.label(f"c{index}") for index, column in enumerate(columns))
        selects.append(sa.select(*order, *labelled).select_from(part.source))
    every = list(sa.union_all(*selects).subquery().c)
    ordered = session.stage(sa.select(*every[3:]).order_by(*every[:3]))
    # The columns of earlier releases keep their names and places.
    names = ["run", *_CHANGE]
    for name in (*others, *_VALUES):
        names.append(free_name(name, names))
    write_rows(
        session, ordered, names, [True] * (len(names) - len(_VALUES)) + [False] * len(_VALUES), path, marked=False
    )
