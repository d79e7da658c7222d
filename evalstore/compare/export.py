"""A file of the examples that differ between runs."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import sqlalchemy as sa

from evalstore.compare import changes as changed_examples
from evalstore.compare import outcomes
from evalstore.compare.comparison import paired_group
from evalstore.compare.contrast import Contrast
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, double
from evalstore.errors import EvalstoreError
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.readers.writing import free_name, write_rows
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import merged, slice_columns
from evalstore.text.flags import flag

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


def export_changes(
    session: Session,
    contrasts: Sequence[Contrast],
    shown: Mapping[int, str],
    spec: MetricSpec,
    averaging: Averaging,
    path: Path,
) -> None:
    """Every example that each run fixed or broke, and those that all runs get wrong."""
    group, datasets = paired_group(contrasts)
    if len(group) < 2:
        for run in (run for found in contrasts for run in found.runs):
            run.require_rows(flag("--export"))
        raise EvalstoreError("No run is paired with the baseline, so there are no changed examples to export.")
    metric = spec, averaging
    parts = [
        _part(
            shown[c.runs[1].id],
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
    names = ["run", *_CHANGE]
    for name in (*others, *_VALUES):
        names.append(free_name(name, names))
    write_rows(
        session, ordered, names, [True] * (len(names) - len(_VALUES)) + [False] * len(_VALUES), path, marked=False
    )
