"""Names such as `macro_f1`, `recall[fraud]` and `ndcg_at_10`, and what each stands for."""

import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace
from typing import Literal

from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import PER_CLASS, WHAT_IT_TAKES, WHOLE_RUN, Capability, Kind, Metric
from evalstore.text.wording import nearest, quoted

Scope = Literal["run", "macro", "micro", "weighted", "samples", "positive", "class"]

AVERAGES: dict[Scope, str] = {
    "macro": "The mean over classes, so a rare class counts as much as a common one. For a ranking, over queries.",
    "micro": "The metric of the counts summed over classes, so every example counts equally.",
    "weighted": "The mean over classes, each weighted by its support.",
    "samples": "The mean over examples, each scored on its own label set.",
}
STORED_KS = (1, 5, 10, 100)


@dataclass(frozen=True)
class MetricSpec:
    """A metric and what it is taken over. `key` is the class's where the scope is one class."""

    name: str
    metric: Metric
    scope: Scope
    key: str | None = None
    k: int | None = None

    @property
    def title(self) -> str:
        """The name as a sentence has it: "macro F1", "recall of fraud", "nDCG at 10"."""
        title = self.metric.title if self.k is None else re.sub(r"\bK\b", str(self.k), self.metric.title)
        if self.scope == "class":
            return f"{title} of {self.name.partition('[')[2][:-1]}"
        return (
            f"{'per-example' if self.scope == 'samples' else self.scope} {title}" if self.scope in AVERAGES else title
        )

    @property
    def class_metric(self) -> str:
        """The per-class metric that best explains a change in this one."""
        return self.metric.explained_by if self.scope == "run" else self.metric.name

    @property
    def mean_of_classes(self) -> Metric | None:
        """The per-class metric that this is the plain mean of, if there is one."""
        return self.metric if self.scope == "macro" else PER_CLASS.get(self.metric.mean_of or "")

    def with_beta(self) -> "MetricSpec":
        """The F-beta with the same averaging, or this one where it has none."""
        other = self.metric.with_beta
        if other is None:
            return self
        return replace(self, name=self.name.replace(self.metric.name, other, 1), metric=PER_CLASS[other])

    @property
    def needs(self) -> frozenset[Capability]:
        needs = set(self.metric.needs)
        if self.scope == "samples":
            needs.add(Capability.LABEL_SETS)
        if self.scope in ("weighted", "class", "positive"):
            needs.add(Capability.CLASSES)
        if self.metric.kind is Kind.CURVE and self.scope in AVERAGES:
            needs.add(Capability.CLASS_SCORES)
        return frozenset(needs)

    @property
    def of_one_class(self) -> bool:
        return self.scope in ("class", "positive")

    def over_examples(self, capabilities: Set[str]) -> bool:
        """Whether this averages a per-class metric over examples. A ranking's macro average does."""
        return self.scope == "samples" or (self.scope == "macro" and Capability.RANKS in capabilities)

    def applies(self, capabilities: Set[str]) -> bool:
        return self.needs <= capabilities

    def require(self, capabilities: Set[str], run: object) -> None:
        if missing := sorted(self.needs - capabilities):
            raise EvalstoreError(f"{run} has no {self.name}: that needs {WHAT_IT_TAKES[missing[0]]}.")

    def is_worse(self, delta: float) -> bool:
        return delta < 0 if self.metric.higher_is_better else delta > 0


def _at(metric: Metric, k: int) -> MetricSpec:
    return MetricSpec(metric.name.replace("_K", f"_{k}"), metric, "run", k=k)


def all_specs(ks: Iterable[int] = STORED_KS) -> list[MetricSpec]:
    """Everything that a run can have one value of. The bare name of a per-class metric is the positive class's."""
    cutoffs = sorted(set(ks))
    specs: list[MetricSpec] = []
    for metric in WHOLE_RUN.values():
        specs += [_at(metric, k) for k in cutoffs] if metric.takes_k else [MetricSpec(metric.name, metric, "run")]
    specs += [MetricSpec(name, metric, "positive") for name, metric in PER_CLASS.items() if name not in WHOLE_RUN]
    for scope in AVERAGES:
        specs += [
            MetricSpec(f"{scope}_{name}", metric, scope)
            for name, metric in PER_CLASS.items()
            if scope != "samples" or metric.kind is Kind.CLASS
        ]
    return specs


def of_class(metric: str, label: str, key: str) -> MetricSpec:
    return MetricSpec(f"{metric}[{label}]", PER_CLASS[metric], "class", key)


def parse(name: str, find_class: Callable[[str], tuple[str, str]] | None = None) -> MetricSpec:
    """`find_class` gives the label and key for what a user typed between the brackets."""
    name = name.strip()
    if selected := re.fullmatch(r"(\w+)\[(.*)\]", name, re.DOTALL):
        metric = selected[1].lower()
        if metric not in PER_CLASS or find_class is None:
            raise EvalstoreError(f"{quoted(metric)} is not a per-class metric.{nearest(metric, PER_CLASS)}")
        return of_class(metric, *find_class(selected[2]))
    cutoff = re.search(r"_at_([1-9]\d{0,8})$", name)
    known = {spec.name: spec for spec in all_specs([int(cutoff[1])] if cutoff else STORED_KS)}
    if name.lower() not in known:
        hint = nearest(name.lower(), known) or " `evalstore metrics RUN --all` lists a run's metrics."
        raise EvalstoreError(f"There is no metric {quoted(name)}.{hint}")
    return known[name.lower()]
