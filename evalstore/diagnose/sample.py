"""The `sample` command: which pending examples to label next, as a review file."""

import hashlib
import itertools
import math
import shlex
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import partial
from pathlib import Path

import numpy as np
import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, f
from evalstore.diagnose.options import SampleOptions
from evalstore.diagnose.results import LabelSample
from evalstore.errors import EvalstoreError
from evalstore.estimates.arrays import Floats, Ints
from evalstore.estimates.rows import Estimate, estimated
from evalstore.estimates.strata import ExampleArrays
from evalstore.interface.results import Rows
from evalstore.interface.values import RunRef
from evalstore.metrics import names
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.stats import allocation, inference
from evalstore.stats.cells import Population, class_keys
from evalstore.stats.estimates import looks_factor
from evalstore.stats.scorers import scorers_for
from evalstore.tasks import TASKS
from evalstore.tasks.base import RunDataset
from evalstore.tasks.rows import dataset_from
from evalstore.testsets import rescore, truth_update, versions
from evalstore.testsets.examples import DRAWN, PICKED, TRUTH, TruthRows, column_field, ids_of, values_by_id
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.review import review_columns
from evalstore.testsets.runs import parse_stored
from evalstore.testsets.sources import FIRST
from evalstore.testsets.versions import Settings, StoredTestSet
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import find_key
from evalstore.text.wording import listing, plural, quoted, quoted_listing

# More runs than this are each set against the first, and not against all the others.
_ALL_PAIRS = 4


@dataclass(frozen=True)
class Draw:
    """`chosen` has each example's `place` in the file and its `example_id`, and `groups` every example's `value`."""

    chosen: Relation
    groups: Relation | None = None
    metric: MetricSpec | None = None
    width: float | None = None


def _mark(*parts: object) -> str:
    return hashlib.sha256(repr(parts).encode()).hexdigest()[:12]


def test_set_of(session: Session, runs: Sequence[StoredRun]) -> StoredTestSet:
    if not runs:
        raise EvalstoreError("Name a run, or several to compare.")
    if own := next((run for run in runs if run.run.truth is None), None):
        raise EvalstoreError(
            f"{own} brought its own truth, and labels can only be added to a test set. Move it onto one with "
            f"`evalstore truth NAME --adopt @{own.id}`."
        )
    if len(named := sorted({run.run.truth.name for run in runs if run.run.truth})) > 1:
        raise EvalstoreError(f"These runs are on the test sets {quoted_listing(named)}. Name runs on one.")
    return versions.find(session, named[0])


def _pending(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun]) -> Relation:
    """The `example_id` of each example that all the runs have, and that waits for a label."""
    ids, settled = ids_of(test_set), values_by_id(test_set, [TRUTH])
    answered = (ids.c.number.in_(sa.select(tables.rows_of(tables.predictions, run.id).c.number)) for run in runs)
    found = session.stage(
        sa.select(ids.c.example_id).where(*answered, ids.c.number.not_in(sa.select(settled.c.number)))
    )
    if not session.count(found):
        raise EvalstoreError(f"No example waits for a label in {' and in '.join(map(str, runs))}.")
    return found


def _spec_of(datasets: Sequence[RunDataset], name: str | None) -> MetricSpec:
    """As `resolve_metric`, for runs that may have no stored classes yet."""
    known = [(found.label, found.key) for dataset in datasets for found in dataset.classes]

    def find_class(label: str) -> tuple[str, str]:
        if (key := find_key(label, known)) is None:
            raise EvalstoreError(f"These runs have no class {quoted(label)}.")
        return label, key

    task, has_positive = datasets[0].task, all(any(it.positive for it in dataset.classes) for dataset in datasets)
    spec = names.parse(name or (task.positive_headline[0] if has_positive else task.default_metric), find_class)
    if spec.measure or spec.metric.takes_beta or (spec.scope == "positive" and not has_positive):
        raise EvalstoreError(
            f"Examples can't be chosen for {spec.name} of these runs. Name another {flag('--metric')}."
        )
    for dataset in datasets:
        spec.require(dataset.capabilities, "One of these runs")
    return spec


def _doubt(datasets: Sequence[RunDataset], examples: ExampleArrays) -> Floats | None:
    """Only a lone run's probabilities are gone by, since between runs it is their disagreement that tells."""
    first = datasets[0]
    if datasets[1:] or not (first.task.has_confusion and Capability.CONFIDENCE in first.capabilities):
        return None
    return allocation.doubt_of(examples, is_lone=len(first.schema.score_codes) == 1)


def _in_entries(session: Session, test_set: StoredTestSet, estimate: Estimate, places: Ints, values: Ints) -> Relation:
    """The `example_id` of every member of these entries, with the entry's `place` and its `value`."""
    given, known = sa.table("chosen", sa.column("place"), sa.column("value")), estimate.places
    name = known.c.example if test_set.has_ids else sa.cast(known.c.example + constant(1), sa.String)
    with session.borrowing({"place": places, "value": values}, given.name):
        return session.stage(sa.select(given, name.label("example_id")).where(known.c.place == given.c.place))


def _by_lot(example_id: Expr, seed: int) -> Expr:
    return f.md5(f.concat(example_id, " ", seed))  # type: ignore[no-any-return]


def _one_each(session: Session, members: Relation, seed: int) -> Relation:
    """For each `value` a member of its entry, by lot. An entry that was chosen twice gives two."""
    turn = f.dense_rank().over(partition_by=members.c.place, order_by=members.c.value)
    rank = f.dense_rank().over(partition_by=members.c.place, order_by=_by_lot(members.c.example_id, seed))
    ranked = sa.select(members.c.value.label("place"), members.c.example_id, (turn == rank).label("is_met")).subquery()
    return session.stage(sa.select(ranked.c.place, ranked.c.example_id).where(ranked.c.is_met))


def _by_neyman(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun], options: SampleOptions) -> Draw:
    parsed = (
        parse_stored(session, replace(test_set, by_people=True), run, text=False, needs_pending=True) for run in runs
    )
    given = [dataset_from(TASKS[test_set.task], it) for it in parsed]
    spec, keys = _spec_of(given, options.metric), class_keys(given)
    klass = keys.index(spec.key) if spec.key in keys else None

    def groups_of(examples: ExampleArrays) -> Ints:
        return allocation.groups_of(examples, klass, _doubt(given, examples))

    datasets = estimated(session, given, groups_of)
    estimate: Estimate = datasets[0].estimate
    examples, groups = estimate.examples, groups_of(estimate.examples)
    pairs = list(itertools.combinations(datasets, 2))[: None if len(runs) <= _ALL_PAIRS else len(runs) - 1]
    (scorer,) = scorers_for([spec], datasets[0].capabilities, ACROSS_RUNS)
    each = [
        allocation.variances_of(
            session, Population(session, scorer, it).sample(), groups, _doubt(given, examples), options.seed
        )
        for it in [*map(list, pairs)] or [datasets]
    ]
    labels = np.bincount(groups, examples.members * examples.labelled).astype(float)
    waiting = np.bincount(groups, examples.members * ~examples.labelled).astype(np.int64)
    counts = allocation.allocate(sum(each[1:], each[0]), labels, waiting, options.size)
    rng = np.random.default_rng([options.seed, int(labels.sum())])
    chosen = allocation.choose(rng, estimate, groups, counts)
    # One run's interval is about these very examples, and a gap's about future ones.
    unlabelled = 1.0 if pairs else (waiting - counts) / (waiting + labels)
    deviation = max(math.sqrt((it.at(labels + counts) * unlabelled).sum()) for it in each)
    z = inference.normal_quantile(1 - inference.ALPHA / 2 / looks_factor(estimate.design.rounds + 1))
    members = partial(_in_entries, session, test_set, estimate)
    width = min(2 * z * deviation, spec.metric.span if spec.metric.bounded else math.inf)
    drawn = _one_each(session, members(chosen, np.arange(len(chosen))), options.seed)
    return Draw(drawn, members(np.arange(len(groups)), groups), spec, width)


def _at_random(session: Session, pending: Relation, options: SampleOptions) -> Draw:
    order = _by_lot(pending.c.example_id, options.seed)
    return Draw(session.stage_numbered(sa.select(pending).order_by(order).limit(options.size)))


def _write(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun], chosen: Relation, path: Path) -> None:
    """The runs' answers are left out, so that they can't sway whoever labels."""
    ids, settings = ids_of(test_set), test_set.settings
    numbers = sa.select(ids.c.number).where(ids.c.example_id.in_(sa.select(chosen.c.example_id)))
    examples = TruthRows(session, test_set, numbers=numbers)
    source, shown = chosen.join(ids, ids.c.example_id == chosen.c.example_id), dict[str, list[Expr]]()
    source = source.outerjoin(examples.rows, examples.rows.c.number == ids.c.number)
    for name in settings.columns:
        shown[name] = [examples.field(column_field(name))]
    for run in runs:
        rows = tables.rows_of(tables.predictions, run.id)
        texts = sa.select(rows.c.number, f.any_value(rows.c.texts).label("texts")).group_by(rows.c.number).subquery()
        source = source.join(texts, texts.c.number == ids.c.number)
        layout = PredictionLayout.of(run)
        for place, field in enumerate(layout.texts, 1):
            name = field.removeprefix(column_field(""))
            if not (field.startswith(("prediction", "bad_")) or layout.gives_away(name)):
                shown.setdefault(name, []).append(f.list_extract(texts.c.texts, constant(place)))
    kept = {name: f.coalesce(*values, sa.null()) for name, values in shown.items()}
    file = review_columns(
        settings, chosen.c.example_id, sa.cast(sa.null(), sa.String), advice={}, numbers={}, details={}, kept=kept
    )
    query = sa.select(*(value.label(name) for name, value in file.numbered().items()))
    file.write(session, query.select_from(source).order_by(chosen.c.place), path)


def _remember(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun], draw: Draw) -> None:
    """As a version of the test set, so that whoever pulls the labels also learns how they were chosen."""
    chosen, parts = draw.chosen, []
    mark = _mark(session.rows(sa.select(chosen.c.example_id).order_by(chosen.c.place)))
    grouping = DRAWN + _mark(sorted(run.run.uuid for run in runs), draw.metric and draw.metric.key)
    picked = values_by_id(test_set, [PICKED])
    if draw.groups is None or session.first(sa.select(picked).where(picked.c.value == mark)):
        return
    for rows, field, value, depth in (
        (chosen, PICKED, sa.literal(mark), 0),
        (draw.groups, grouping, sa.cast(draw.groups.c.value, sa.String), FIRST),
    ):
        labels = sa.literal(field).label("field"), value.label("value"), sa.cast(sa.null(), sa.String).label("source")
        if field not in test_set.groupings:
            parts.append(sa.select(rows.c.example_id, *labels, constant(depth).label("depth")))
    note = f"Sampled {plural(session.count(chosen), 'example')} for {listing(run.run.name for run in runs)}."
    settings = Settings(groupings=(grouping,)).beyond(test_set.settings)
    origin = truth_update.origin_here(session, test_set, note)
    after = truth_update.add_version(session, test_set, session.stage(sa.union_all(*parts)), settings, origin)
    rescore.follow(session, test_set, after)


def draw_sample(session: Session, runs: Sequence[StoredRun], options: SampleOptions) -> tuple[StoredTestSet, Draw, int]:
    """Choose examples and record how, inside a transaction. Also gives the number of pending ones."""
    test_set = test_set_of(session, runs)
    pending = _pending(session, test_set, runs)
    is_estimable = TASKS[test_set.task].is_estimable and not any(run.schema.repeat for run in runs)
    draw = _by_neyman(session, test_set, runs, options) if is_estimable else _at_random(session, pending, options)
    _remember(session, test_set, runs, draw)
    return test_set, draw, session.count(pending)


def sample(database: Database, named: Sequence[RunRef], options: SampleOptions) -> LabelSample:
    assert options.output is not None
    with database.writing() as session:
        found = (catalog.find_run(session, name, options.experiment) for name in named)
        runs, path = list({run.id: run for run in found}.values()), output_path(database, session, options.output)
        test_set, draw, waiting = draw_sample(session, runs, options)
        _write(session, test_set, runs, draw.chosen, path)
        size = session.count(draw.chosen)
    command = shlex.join(["evalstore", "truth", test_set.name, str(path)])
    text = f"Fill in the truth column from the top, as far as you get, and then run `{command}`."
    metric = draw.metric.name if draw.metric else None
    return LabelSample(
        Rows(run.run for run in runs), metric, size, waiting, draw.width, str(path), (Note("review_sample", text),)
    )
