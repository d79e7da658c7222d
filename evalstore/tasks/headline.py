"""The metrics that people want first."""

from collections.abc import Sequence

from evalstore.db.catalog import StoredRun
from evalstore.interface.runs import Run
from evalstore.metrics import names
from evalstore.metrics.names import STORED_KS, all_specs
from evalstore.tasks import TASKS
from evalstore.text.spelling import find_key
from evalstore.text.wording import plural


def default_metric(runs: Sequence[StoredRun]) -> str:
    """The task's own, or else the first of its headline that all its runs have."""
    task = TASKS[runs[-1].run.task]
    kinds = {run.capabilities for run in runs if run.run.task == task.name}
    choices = [task.positive_headline[0] if share_positive(runs) else task.default_metric, *task.headline]
    return next((name for name in choices if all(map(names.parse(name).applies, kinds))), choices[0])


def share_positive(runs: Sequence[StoredRun]) -> bool:
    positives = [run.run.positive for run in runs]
    digits = [("1", "1"), ("0", "0")]
    return None not in positives and len({find_key(label, digits) or label for label in positives}) == 1


def headline(run: StoredRun, beta: float | None = None, ks: Sequence[int] = ()) -> list[str]:
    """The few numbers that people want first, the default metric leading."""
    task, has_positive = TASKS[run.run.task], run.run.positive is not None
    known = {spec.name: spec for spec in all_specs(STORED_KS, run.schema.measures, ks)}
    specs = [known[name] for name in task.headline]
    if has_positive:
        own = [known[name] for name in task.positive_headline]
        repeated = [spec.metric for spec in own[1:]]
        specs = own + [spec for spec in specs if not (spec.scope == "macro" and spec.metric in repeated)]
    if beta is not None:
        first = specs[0].with_beta()
        specs.insert(1, first if first.metric.takes_beta else known["macro_fbeta"])
    if ks:
        specs = [spec for spec in specs if spec.k is None]
        specs += [known[name.replace("_K", f"_{k}")] for k in ks for name in task.headline_at_k]
    if run.run.estimated and has_positive:
        specs.append(known["prevalence"])
    if run.run.unanswered:
        specs.append(known["unanswered_rate"])
    for scope in ("positive" if has_positive else "macro", "run"):
        specs += [spec for spec in known.values() if spec.metric.headline and spec.scope == scope]
    return list(dict.fromkeys(spec.name for spec in specs if spec.applies(run.capabilities)))


def counted(run: Run, count: int) -> str:
    return plural(count, TASKS[run.task].unit)
