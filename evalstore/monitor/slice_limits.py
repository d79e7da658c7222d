"""A limit, held in each slice of the columns that `--by` names."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from evalstore.compare.pairing import Pairing, Runs
from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.shared import RESAMPLES
from evalstore.metrics.averages import ACROSS_RUNS, SMALL_SLICE
from evalstore.metrics.names import MetricSpec
from evalstore.monitor.results import Rule, RuleKind
from evalstore.monitor.volume import Volume
from evalstore.scoring import intervals
from evalstore.scoring import values as metric_values
from evalstore.scoring.datasets import whole_of
from evalstore.scoring.parts import values_on
from evalstore.stats.inference import Interval
from evalstore.tasks.base import RunDataset
from evalstore.text.wording import number, plural, quoted, signed

# A value that meets its limit but for the rounding of floats meets it.
SLACK = 1e-12


class _Part(NamedTuple):
    id: int
    column: str
    name: str
    size: int
    value: float | None

    def __str__(self) -> str:
        return f"where {self.column} is {quoted(self.name)}"


# A slice's rule, and by how much it meets its limit. None where the metric is undefined in it.
_Judge = Callable[[_Part], tuple[Rule, float] | None]


@dataclass(frozen=True)
class SliceLimits:
    session: Session
    run: StoredRun
    volume: Volume
    spec: MetricSpec
    columns: Sequence[str]

    def _parts(self, run: StoredRun) -> list[_Part]:
        if not self.columns:
            return []
        source = metric_values.source_for(self.session, [run], [self.spec], sliced=True)
        found = metric_values.values(self.session, source, [self.spec], ACROSS_RUNS, [run]).values()
        return [
            _Part(row.slice_id, row.name, row.value, row.n, numbers[self.spec.name])
            for row, numbers in found
            if row.name in self.columns
        ]

    def _rules(self, rule: str, kind: RuleKind, parts: Sequence[_Part], judge: _Judge) -> list[Rule]:
        """For each column, the slices that don't pass, worst first, or else the one that comes closest."""
        results = []
        for column in self.columns:
            own, each = [part for part in parts if part.column == column], f"{rule} in each {column}"
            judged = [found for part in own if part.size >= SMALL_SLICE and (found := judge(part))]
            ordered = [result for result, _ in sorted(judged, key=lambda pair: pair[1])]
            left_out = f"have under {SMALL_SLICE} examples, or no {self.spec.name}."
            if not ordered:
                results.append(Rule(each, False, f"All the slices of {column} {left_out}", "undecided"))
            elif unmet := [result for result in ordered if not result.passed]:
                results += unmet
            else:
                rest = f" Left out: {len(own) - len(ordered):,} that {left_out}" if len(ordered) < len(own) else ""
                reason = f"It holds in {plural(len(ordered), 'slice')}. At worst, {ordered[0].reason}{rest}"
                results.append(Rule(each, True, reason, kind))
        return results

    def _intervals(self, parts: Sequence[_Part]) -> Mapping[int, Interval | None]:
        """Empty for a run that has all its labels, whose values are what they are."""
        values = {part.id: {self.spec.name: part.value} for part in parts if part.size >= SMALL_SLICE}
        if not (self.run.run.pending and values):
            return {}
        dataset = whole_of(self.session, self.run)
        found = intervals.of_slices(self.session, dataset, [self.spec], values, ACROSS_RUNS, RESAMPLES, 0)
        return {slice_id: bounds.get(self.spec.name) for slice_id, bounds in found.items()}

    def plain(self, rule: str, bound: float, sign: int) -> list[Rule]:
        parts, metric = self._parts(self.run), self.spec.name
        ranges = self._intervals(parts)

        def judge(part: _Part) -> tuple[Rule, float] | None:
            ends, named = ranges.get(part.id), f"{rule} {part}"
            rooms = [sign * (end - bound) for end in ((part.value,) if part.value is not None else ends or ())]
            if not rooms:
                return None
            is_met = min(rooms) >= -SLACK
            # As for a whole run, a series that always has this many labels is judged on them.
            if ends and ends[0] < bound < ends[1] and not (is_met and self.volume.usual_labels):
                why = f"{metric} is from {number(ends[0])} to {number(ends[1])} {part}, so it needs more labels there."
                return Rule(named, False, why, "undecided"), min(rooms)
            value = number(part.value) if part.value is not None else " to ".join(map(number, ends or ()))
            side = f", which is {'under the minimum' if sign > 0 else 'over the maximum'} of {bound:g}"
            stated = f"{metric} is {value} {part} ({plural(part.size, 'example')}){'' if is_met else side}."
            return Rule(named, is_met, stated, "limit"), min(rooms)

        return self._rules(rule, "limit", parts, judge)

    def _recounted(self, run: StoredRun, dataset: RunDataset, parts: Sequence[_Part]) -> list[_Part]:
        found = values_on(self.session, dataset, run, self.spec, ACROSS_RUNS, tables.rows_of(tables.slices, run.id))
        return [it._replace(value=found[it.id][0], size=found[it.id][1]) for it in parts if it.id in found]

    def drops(self, rule: str, bound: float, runs: Runs, pairing: Pairing) -> list[Rule]:
        """On the examples that the two runs are compared on."""
        of_baseline, parts = map(self._parts, runs)
        if of_baseline and parts and pairing.needs_recount:
            datasets = pairing.as_a_whole(self.session).datasets
            of_baseline, parts = map(self._recounted, runs, datasets, (of_baseline, parts))
        earlier = {(it.column, it.name): it.value for it in of_baseline if it.size >= SMALL_SLICE}

        def judge(part: _Part) -> tuple[Rule, float] | None:
            if part.value is None or (before := earlier.get((part.column, part.name))) is None:
                return None
            change = part.value - before
            room = bound - abs(change) * (1 if self.spec.is_worse(change) else -1)
            moved = f"{self.spec.name} went from {number(before)} to {number(part.value)} ({signed(change)}) {part}"
            limit = "" if room >= -SLACK else f", and may worsen by at most {bound:g}"
            return Rule(f"{rule} {part}", room >= -SLACK, f"{moved}{limit}."), room

        return self._rules(rule, "baseline", parts, judge)
