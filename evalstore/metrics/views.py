"""The SQL views that offer the metrics to any DuckDB client."""

import hashlib
import json
from collections.abc import Collection
from functools import cache
from pathlib import Path

import sqlalchemy as sa

from evalstore.db import sql, tables
from evalstore.db.dialect import as_text
from evalstore.db.info import read_info, write_info
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, f
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import all_specs
from evalstore.metrics.queries import Summaries, class_summary, class_values, known_counts, values
from evalstore.metrics.registry import BUILT_IN, FIRST_RELEASE, METRICS, PER_CLASS, Capability, Metric


@cache
def _source_digest() -> str:
    """Of the code that the views are made from, which is far quicker than making them to see if they have changed."""
    files = [*sorted(Path(__file__).parent.glob("*.py")), Path(sql.__file__)]
    return hashlib.sha256(b"".join(path.read_bytes() for path in files)).hexdigest()


def _of_runs(metrics: Collection[Metric]) -> Relation:
    """`fbeta` is left out, since a view has no way to take a beta."""
    specs = [spec for spec in all_specs() if spec.metric in metrics and not spec.metric.takes_beta]
    # Newer metrics go last, so that the columns of earlier releases keep their places.
    specs.sort(key=lambda spec: METRICS.index(spec.metric) >= FIRST_RELEASE)
    scored = values(Summaries(), specs, Averaging()).subquery()
    columns = (scored.c[f"m{index}"].label(spec.name) for index, spec in enumerate(specs))
    return sa.select(scored.c.run_id, *columns).subquery()


def _class_columns(classes: Relation, metrics: Collection[Metric]) -> list[Expr]:
    names = [name for name, metric in PER_CLASS.items() if metric in metrics and not metric.takes_beta]
    return class_values(classes, names, Averaging())


@cache
def _built_in() -> dict[str, str]:
    runs = tables.runs
    scored = _of_runs(BUILT_IN)
    tags = f.from_json(runs.c.tags, '"MAP(VARCHAR, VARCHAR)"')
    run_metrics = sa.select(
        *(runs.c[name] for name in ("run_id", "name", "experiment", "evaluated_at", "task", "examples")),
        *list(scored.c)[1:],
        tags.label("tags"),
        *(runs.c[name] for name in ("truth_name", "truth_version", "pending")),
        runs.c.superseded_at.is_not(None).label("superseded"),
        runs.c.judge.is_not(None).label("model_labelled"),
        runs.c.estimated,
        sa.cast(f.json_extract_string(runs.c.options, "$.step"), sa.BigInteger).label("step"),
    ).join_from(runs, scored, runs.c.run_id == scored.c.run_id)

    classes = class_summary(Summaries(), Averaging())
    class_metrics = (
        sa.select(
            classes.c.run_id,
            classes.c.label,
            *known_counts(classes),
            *_class_columns(classes, BUILT_IN),
            runs.c.judge.is_not(None).label("model_labelled"),
            runs.c.estimated,
        )
        .join_from(classes, runs, classes.c.run_id == runs.c.run_id)
        .where(classes.c.listed, f.list_contains(runs.c.features, Capability.CLASSES.value))
        .order_by(classes.c.run_id, classes.c.code)
    )
    pairs = (f.unnest(f.map_keys(tags)).label("key"), f.unnest(f.map_values(tags)).label("value"))
    run_tags = sa.select(runs.c.run_id, *pairs).order_by(runs.c.run_id, "key")
    views = {"run_metrics": run_metrics.order_by(runs.c.run_id), "class_metrics": class_metrics, "run_tags": run_tags}
    return {name: as_text(query) for name, query in views.items()}


@cache
def _joins_of(metric: Metric) -> dict[str, str]:
    """By view, the SQL that adds a plug-in's metric to it."""
    joins = {}
    if len((scored := _of_runs([metric])).c) > 1:
        joins["run_metrics"] = f"LEFT JOIN ({as_text(sa.select(scored))}) USING (run_id)"
    classes = class_summary(Summaries(), Averaging())
    if columns := _class_columns(classes, [metric]):
        query = sa.select(classes.c.run_id, classes.c.label, *columns)
        joins["class_metrics"] = f"LEFT JOIN ({as_text(query)}) USING (run_id, label)"
    return joins


def refresh_views(session: Session, temporary: bool) -> None:
    """Rebuild the views if a metric has changed. Temporary ones stand in on a store opened for reading.

    The store keeps the SQL of each plug-in's metric, so its columns stay where the plug-in is absent.
    """
    added = {metric.name: _joins_of(metric) for metric in METRICS[len(BUILT_IN) :]}
    digest = hashlib.sha256(repr([_source_digest(), added]).encode()).hexdigest()
    if read_info(session, "views") == digest:
        return
    kept = json.loads(read_info(session, "plugin_views") or "{}")
    added = {name: joins for name, joins in kept.items() if name not in {it.name for it in METRICS}} | added
    for name, query in _built_in().items():
        if joins := [joins[name] for joins in added.values() if name in joins]:
            numbered = f"SELECT *, row_number() OVER () AS place FROM ({query})"
            query = f"SELECT * EXCLUDE (place) FROM ({numbered}) {' '.join(joins)} ORDER BY place"
        session.run(f"CREATE OR REPLACE {'TEMP' if temporary else ''} VIEW {name} AS {query}")
    if not temporary:
        write_info(session, "views", digest)
        write_info(session, "plugin_views", json.dumps(added))
