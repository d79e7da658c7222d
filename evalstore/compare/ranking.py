"""The list of runs, with their metrics, sorted or grouped."""

import statistics
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.metrics import names
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.results.base import Record, Rows
from evalstore.results.compare import Group
from evalstore.results.runs import Run, ScoredRun
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import default_metric, resolve_metric
from evalstore.scoring.evaluation import headline
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import nearest, quoted

Numbers = Mapping[str, float | None]


def rank_key(spec: MetricSpec, value: float | None) -> tuple[bool, float]:
    """Best first, undefined last. Rounded, since float sums differ in their last bits with the order of the rows."""
    return value is None, round(value or 0.0, 12) * (-1 if spec.metric.higher_is_better else 1)


def groups_of(runs: Iterable[tuple[Run, Numbers]], tag: str, spec: MetricSpec) -> list[Group]:
    """The mean and standard deviation over the runs that share a tag's value, best first. `name` is the run's name."""
    members: defaultdict[str | None, list[Numbers]] = defaultdict(list)
    known = {"name", "experiment"}
    for run, numbers in runs:
        members[run.tags.get(tag, {"name": run.name, "experiment": run.experiment}.get(tag))].append(numbers)
        known |= set(run.tags)
    if tag not in known:
        raise EvalstoreError(f"None of these runs has the tag {quoted(tag)}.{nearest(tag, known)}")
    groups = []
    for value, rows in members.items():
        columns = {name: [row.get(name) for row in rows] for row in rows for name in row}
        # A mean over only some of a group's runs would flatter it.
        whole = {name: [x for x in column if x is not None] for name, column in columns.items() if None not in column}
        means = {name: statistics.fmean(whole[name]) if name in whole else None for name in columns}
        spread = {name: statistics.stdev(whole[name]) if name in whole and len(rows) > 1 else None for name in columns}
        groups.append(Group(tag, value, len(rows), Record(means), Record(spread)))
    return sorted(groups, key=lambda group: (rank_key(spec, group.metrics.get(spec.name)), sort_key(group.value or "")))


def list_runs(
    session: Session, runs: Sequence[StoredRun], sort: str | None, group_by: str | None
) -> Rows[ScoredRun] | Rows[Group]:
    if not runs:
        return Rows[ScoredRun](notes=[Note("no_runs", "No run matches.")])
    order = resolve_metric(session, runs, sort, every=False) if sort else names.parse(default_metric(runs))
    # Runs of one kind have the same metrics, and a store may hold thousands of runs.
    kinds = {(run.capabilities, run.run.positive is None): run for run in runs}
    measures = dict.fromkeys(name for run in kinds.values() for name in run.schema.measures)
    known = {m.name: m for m in names.all_specs(measures=measures) if not m.metric.takes_beta} | {order.name: order}
    shown = {}
    for kind, run in kinds.items():
        usual = (m.name for m in known.values() if m.scope == "run" or m.metric.usual)
        rest = [
            name
            for name in usual
            if known[name].applies(run.capabilities) and not (known[name].of_one_class and kind[1])
        ]
        shown[kind] = list(dict.fromkeys([*([order.name] if sort else []), *headline(run), *rest]))
    specs = [
        known[name] for name in dict.fromkeys([order.name, *(name for names_ in shown.values() for name in names_)])
    ]
    values = metric_values.whole_runs(session, runs, specs, Averaging())
    scored = [
        ScoredRun(
            **vars(run.run),
            metrics=Record((name, values[run.id][name]) for name in shown[run.capabilities, run.run.positive is None]),
        )
        for run in runs
    ]
    notes = []
    if (sort or group_by) and len({run.test_set for run in scored}) > 1:
        notes.append(
            Note(
                "different_test_sets",
                "These runs were not all scored on the same test set, so their order may say more about the data.",
            )
        )
    if group_by:
        return Rows(groups_of(((run, run.metrics) for run in scored), group_by, order), notes)
    return Rows(sorted(scored, key=lambda run: rank_key(order, run.metrics[order.name])) if sort else scored, notes)
