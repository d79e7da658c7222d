"""Names such as `macro_f1`, `recall[fraud]` and `ndcg_at_10`, and what each stands for."""

import hashlib
import re
from collections.abc import Callable, Iterable, Set
from dataclasses import dataclass, replace
from typing import Literal

from evalstore.db.catalog import measure_capability
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import (
    HAS_COUNTS,
    OF_MEASURE,
    PER_CLASS,
    WHAT_IT_TAKES,
    WHOLE_RUN,
    Capability,
    Kind,
    Metric,
)
from evalstore.text.flags import flag
from evalstore.text.wording import listing, nearest, quoted

Scope = Literal["run", "macro", "micro", "weighted", "samples", "positive", "class"]

AVERAGES: dict[Scope, str] = {
    "macro": "The mean over classes, so a rare class counts as much as a common one. For a ranking, over queries.",
    "micro": "The metric of the counts summed over classes, so every example counts equally.",
    "weighted": "The mean over classes, each weighted by its support.",
    "samples": "The mean over examples, each scored on its own label set.",
}
STORED_KS = (1, 5, 10, 100)


# Each is a true label, a predicted label or None for no answer, and what that outcome costs.
Costs = tuple[tuple[str, str | None, float], ...]


@dataclass(frozen=True)
class MetricSpec:
    """A metric and what it is taken over. `key` is the class's where the scope is one class."""

    name: str
    metric: Metric
    scope: Scope
    key: str | None = None
    k: int | None = None
    measure: str | None = None
    costs: Costs | None = None

    @property
    def title(self) -> str:
        """The name as a sentence has it: "macro F1", "recall of fraud", "nDCG at 10"."""
        title = self.metric.title if self.k is None else re.sub(r"\bK\b", str(self.k), self.metric.title)
        if self.measure is not None:
            return f"{title} {self.measure}"
        if self.scope == "class":
            return f"{title} of {self.name.partition('[')[2][:-1]}"
        return (
            f"{'per-example' if self.scope == 'samples' else self.scope} {title}" if self.scope in AVERAGES else title
        )

    @property
    def name_if_unknown(self) -> str:
        """The name under which a run lists it as unknown. One that counts can't bound goes with accuracy."""
        if self.metric.on_request or self.metric.kind is Kind.MOMENTS:
            return "accuracy"
        return f"{self.metric.name}[{self.key}]" if self.scope == "class" else self.name

    @property
    def cache_key(self) -> str:
        """The name, with whatever else its values depend on."""
        return self.name + ("" if self.costs is None else hashlib.sha256(repr(self.costs).encode()).hexdigest()[:16])

    @property
    def class_metric(self) -> str:
        """The per-class metric that best explains a change in this one."""
        return self.metric.explained_by if self.scope == "run" else self.metric.name

    @property
    def mean_of_classes(self) -> Metric | None:
        """The per-class metric that this is the plain mean of, if there is one."""
        return self.metric if self.scope == "macro" else PER_CLASS.get(self.metric.mean_of or "")

    @property
    def caveat(self) -> "MetricSpec | None":
        """The count of the examples that a note should qualify the value with."""
        tally = self.metric.caveat
        if tally is None:
            return None
        return replace(self, name=f"{tally.name}[{self.measure or self.name}]", metric=tally)

    @property
    def has_units(self) -> bool:
        """Whether it is in a unit of the user's, such as milliseconds or money."""
        return self.measure is not None or self.costs is not None

    def with_costs(self, costs: Costs) -> "MetricSpec":
        amounts = [0.0, 1.0, *(cost for _, _, cost in costs)]
        return replace(self, metric=replace(self.metric, low=min(amounts), high=max(amounts)), costs=costs)

    def with_beta(self) -> "MetricSpec":
        """The F-beta with the same averaging, or this one where it has none."""
        other = self.metric.with_beta
        if other is None:
            return self
        return replace(self, name=self.name.replace(self.metric.name, other, 1), metric=PER_CLASS[other])

    @property
    def needs(self) -> frozenset[str]:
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

    def lacks(self, capabilities: Set[str]) -> str | None:
        """What a run would need to have a value, in words, or None where it has one."""
        if missing := sorted(self.needs - capabilities):
            return WHAT_IT_TAKES.get(missing[0], f"a run with {missing[0]}")
        if self.metric.kind is Kind.CLASS and capabilities.isdisjoint(HAS_COUNTS):
            return WHAT_IT_TAKES[Capability.CLASSES]
        if self.metric.kind is Kind.CURVE and self.scope == "micro" and Capability.BACKGROUND in capabilities:
            return "a run with no background class, since it pools the scores of all classes"
        if self.measure is not None and measure_capability(self.measure) not in capabilities:
            return f"the measure {quoted(self.measure)} (ingest with {flag('--measure')})"
        return None

    def applies(self, capabilities: Set[str]) -> bool:
        return self.lacks(capabilities) is None

    def require(self, capabilities: Set[str], run: object) -> None:
        if missing := self.lacks(capabilities):
            raise EvalstoreError(f"{run} has no {self.name}: that needs {missing}.")

    def is_worse(self, delta: float) -> bool:
        return delta < 0 if self.metric.higher_is_better else delta > 0


def _at(metric: Metric, k: int) -> MetricSpec:
    return MetricSpec(metric.name.replace("_K", f"_{k}"), metric, "run", k=k)


def all_specs(
    ks: Iterable[int] = STORED_KS,
    measures: Iterable[str] = (),
    asked_ks: Iterable[int] = (),
    costs: Costs | None = None,
) -> list[MetricSpec]:
    """Everything that a run can have one value of. The bare name of a per-class metric is the positive class's.

    Metrics that are worked out on request come only at the `asked_ks`, or with the `costs`.
    """
    asked = sorted(set(asked_ks))
    cutoffs = sorted({*ks, *asked})
    specs: list[MetricSpec] = []
    for metric in WHOLE_RUN.values():
        if metric.takes_k:
            specs += [_at(metric, k) for k in (asked if metric.on_request else cutoffs)]
        elif not metric.takes_costs:
            specs.append(MetricSpec(metric.name, metric, "run"))
        elif costs is not None:
            specs.append(MetricSpec(metric.name, metric, "run").with_costs(costs))
    specs += [MetricSpec(name, metric, "positive") for name, metric in PER_CLASS.items() if name not in WHOLE_RUN]
    for scope in AVERAGES:
        specs += [
            MetricSpec(f"{scope}_{name}", metric, scope)
            for name, metric in PER_CLASS.items()
            if scope != "samples" or metric.kind is Kind.CLASS
        ]
    return specs + [of_measure(name, measure) for measure in measures for name in OF_MEASURE]


def of_class(metric: str, label: str, key: str) -> MetricSpec:
    return MetricSpec(f"{metric}[{label}]", PER_CLASS[metric], "class", key)


def of_measure(metric: str, measure: str) -> MetricSpec:
    return MetricSpec(f"{metric}[{measure}]", OF_MEASURE[metric], "run", measure=measure)


def parse(
    name: str,
    find_class: Callable[[str], tuple[str, str]] | None = None,
    find_measure: Callable[[str], str] = str.strip,
) -> MetricSpec:
    """For what a user typed between the brackets, `find_class` gives the label and key, and `find_measure` the name."""
    name = name.strip()
    if selected := re.fullmatch(r"(\w+)\[(.*)\]", name, re.DOTALL):
        metric = selected[1].lower()
        if metric in OF_MEASURE:
            return of_measure(metric, find_measure(selected[2]))
        if metric not in PER_CLASS or find_class is None:
            hint = nearest(metric, [*PER_CLASS, *OF_MEASURE]) or f" Those of a measure are {listing(OF_MEASURE)}."
            raise EvalstoreError(f"{quoted(metric)} is not a per-class metric, nor one of a measure.{hint}")
        return of_class(metric, *find_class(selected[2]))
    if name.lower() in OF_MEASURE:
        raise EvalstoreError(f"{name} is taken of a measure. Name one, as in {name}[cost].")
    cutoff = re.search(r"_at_([1-9]\d{0,8})$", name)
    known = {spec.name: spec for spec in all_specs((), (), [int(cutoff[1])] if cutoff else STORED_KS, costs=())}
    if name.lower() not in known:
        hint = nearest(name.lower(), known) or " `evalstore metrics RUN --all` lists a run's metrics."
        raise EvalstoreError(f"There is no metric {quoted(name)}.{hint}")
    return known[name.lower()]
