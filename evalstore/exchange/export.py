"""Rows to Parquet or CSV: a whole run, or the examples that differ between runs."""

import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path

import sqlalchemy as sa

from evalstore.compare import changes as changed_examples
from evalstore.compare.comparison import PreparedComparison, paired_group
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f, identifier, when
from evalstore.db.tables import rows_of
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.readers.formats.delimited import ESCAPED_COLUMN
from evalstore.readers.roles import plain_name
from evalstore.results.runs import Written
from evalstore.scoring.datasets import dataset_of
from evalstore.tasks.base import RunDataset
from evalstore.text.output import replacing
from evalstore.text.spelling import FORMULA, as_spreadsheet_text


def _write(
    session: Session, rows: Relation, names: Sequence[str], texts: Sequence[bool], path: Path, *, marked: bool
) -> None:
    """`texts` says which columns hold users' text. `marked` files say when that was escaped, so ingest can undo it."""
    suffixes = "".join(path.suffixes[-2:]).lower()
    columns: list[Expr] = list(rows.c)
    if suffixes.endswith(".parquet"):
        options = "FORMAT parquet, COMPRESSION zstd"
    elif suffixes.endswith((".csv", ".csv.gz")):
        options = f"FORMAT csv, HEADER, COMPRESSION {'gzip' if suffixes.endswith('.gz') else 'none'}"
        risky = [
            f.regexp_matches(c, FORMULA.pattern) & ~f.regexp_full_match(c, r"[+-][\d.]*([eE][+-]?\d+)?")
            for c in columns
        ]
        found = session.one(
            sa.select(f.bool_or(sa.or_(*(r for r, is_text in zip(risky, texts, strict=True) if is_text))))
        )[0]
        if found or any(as_spreadsheet_text(name) != name for name in names):
            columns = [
                when(risk | f.prefix(column, "'"), f.concat("'", column), column) if is_text else column
                for column, risk, is_text in zip(columns, risky, texts, strict=True)
            ]
            names = ["'" + name if name.startswith("'") else as_spreadsheet_text(name) for name in names]
            if marked:
                columns, names = [*columns, sa.null()], [*names, ESCAPED_COLUMN]
    else:
        raise EvalstoreError(f"{path} should end in .parquet, .csv or .csv.gz, which says how to write it.")
    query = sa.select(*(column.label(f"c{index}") for index, column in enumerate(columns)))
    with replacing(path) as draft:
        session.copy_to(query, draft, options, [identifier(name) for name in names])


def _free_name(name: str, taken: Sequence[str]) -> str:
    used = {plain_name(other) for other in taken}
    while plain_name(name) in used:
        name += "_2"
    return name


class _Export:
    """The columns of an export, and the options that make ingest read them back."""

    def __init__(self) -> None:
        self.columns: dict[str, Expr] = {}
        self.texts: list[bool] = []
        self.options: list[str] = []

    def add(self, name: str, value: Expr, *flags: str, text: bool = True) -> None:
        name = _free_name(name, list(self.columns))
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


def export_run(session: Session, run: StoredRun, path: Path) -> Written:
    run.require_rows("an export")
    dataset, schema = dataset_of(session, run), run.schema
    rows = dataset.task.readable(dataset.rows, run.id).subquery()
    export, source = _Export(), rows
    if run.run.task != "single-label":
        export.option("--task", run.run.task)
    extras = [*schema.slices, *schema.kept]
    if schema.has_ids:
        export.add("id", rows.c.example_id, *(["--id"] if extras else []))
    for name, value in dataset.task.exported(dataset, rows).items():
        export.add(name, value, *([f"--{name}"] if extras and name in ("truth", "prediction") else []))
    if schema.weighted:
        export.add("weight", rows.c.weight, "--weight", text=False)
    if schema.counted:
        export.add("count", rows.c.copies, "--count", text=False)
    _scores(export, dataset, rows)
    for index, name in enumerate(schema.slices, 1):
        slices = rows_of(tables.slices, run.id)
        source = source.join(slices, slices.c.slice_id == f.list_extract(rows.c.slices, constant(index)))  # type: ignore[assignment]
        export.add(name, slices.c.value, "--slice", *(["--keep"] if name in schema.kept else []))
    for index, name in enumerate(schema.kept, 1):
        if name not in schema.slices:
            export.add(name, f.list_extract(rows.c.kept, constant(index)), "--keep")
    for flag, setting in (("--positive", run.run.positive), ("--scheme", schema.scheme)):
        if setting is not None:
            export.option(flag, setting)
    columns = (value.label(f"c{index}") for index, value in enumerate(export.columns.values()))
    ordered = session.stage(sa.select(*columns).select_from(source).order_by(rows.c.position))
    _write(session, ordered, list(export.columns), export.texts, path, marked=True)
    return Written(str(path), path.stat().st_size, shlex.join(["evalstore", "ingest", str(path), *export.options]))


def export_changes(session: Session, pending: PreparedComparison, path: Path) -> None:
    """Every example that each run fixed or broke, and those that all runs get wrong."""
    contrasts = [item.contrast for item in pending.explained]
    group, datasets = paired_group(contrasts)
    if len(group) < 2:
        raise EvalstoreError("No run is paired with the baseline, so there are no changed examples to export.")
    parts = [
        (pending.names[c.runs[1].id], *changed_examples.changed(c.runs, c.datasets))
        for c in contrasts
        if c.pairing.paired
    ]
    parts.append(("", *changed_examples.always_wrong(group, datasets)))
    kept = list(dict.fromkeys(name for _, _, names in parts for name in names))
    fixed = ["id", "change", "truth", "baseline_prediction", "prediction"]
    selects = []
    for number, (run_name, query, names) in enumerate(parts):
        rows = query.subquery()
        values: Mapping[str, Expr] = {name: rows.c[f"kept{index}"] for index, name in enumerate(names)}
        others = (
            values.get(name, sa.cast(sa.null(), sa.String)).label(f"kept{index}") for index, name in enumerate(kept)
        )
        selects.append(
            sa.select(
                constant(number).label("part"),
                rows.c.position,
                sa.literal(run_name).label("run"),
                *(rows.c[n] for n in fixed),
                *others,
            )
        )
    every = sa.union_all(*selects).subquery()
    ordered = session.stage(sa.select(*list(every.c)[2:]).order_by(every.c.part, every.c.change, every.c.position))
    names = ["run", *fixed]
    for name in kept:
        names.append(_free_name(name, names))
    _write(session, ordered, names, [True] * len(names), path, marked=False)
