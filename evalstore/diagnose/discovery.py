"""Weak spots that nobody declared: found by a search over every column, and then measured by the metric itself."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.db.sql import Expr
from evalstore.diagnose import features
from evalstore.diagnose.example_table import Criteria, ExampleTable, Slicing
from evalstore.diagnose.features import Dimension
from evalstore.diagnose.options import SlicesOptions
from evalstore.diagnose.results import SliceFinding
from evalstore.interface.results import Record
from evalstore.scoring.intervals import FEW_CLUSTERS, FEW_RESAMPLES
from evalstore.stats.inference import ALPHA
from evalstore.stats.search import Finding, Search, members
from evalstore.stats.significance import GapTest, gap_of
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing, plural, quoted_listing

FINDINGS = 5
# The search returns this many extra findings, since the metric itself may not confirm some of them.
_SPARE = 3


@dataclass(frozen=True)
class Discovered:
    findings: Sequence[SliceFinding]
    searched: Sequence[str]
    candidates: int
    notes: Sequence[Note]


def _condition(examples: ExampleTable, dimensions: Sequence[Dimension], finding: Finding) -> Expr:
    parts = ((dimensions[number], first, last) for number, first, last in finding.parts)
    return sa.and_(*(it.condition(examples.column(it.name), first, last) for it, first, last in parts))


def _measured(
    examples: ExampleTable,
    criteria: Criteria,
    dimensions: Sequence[Dimension],
    found: Sequence[Finding],
    options: SlicesOptions,
) -> list[SliceFinding]:
    """A finding's verdict is `worse` only where the metric's own values, and against a baseline its test, agree."""
    session, spec, resamples = examples.session, examples.spec, min(options.resamples, FEW_RESAMPLES)
    slicing = Slicing.by_conditions([_condition(examples, dimensions, finding) for finding in found])
    *earlier, (after, sizes) = (examples.values(side, slicing) for side in range(len(examples.runs)))
    samples, measured = examples.samples(slicing, range(1, len(found) + 1)), []
    alike = None if criteria.losses[0].stratum is None else examples.at_one_mix(slicing)
    for number, finding in enumerate(found, 1):
        value, rest, p_value = after.get(number), after.get(-number), math.exp(finding.log_p)
        before = delta = rest_delta = like_rest = None
        # The tests that follow are already two-sided.
        factor = math.exp(finding.log_factor) / 2
        if earlier:
            before = earlier[0][0].get(number)
            tested = GapTest(session, [samples[number]], resamples, options.seed).of_metric((before, value))
            delta, rest_delta = tested.delta, gap_of((earlier[0][0].get(-number), rest))
            low, high, gaps = tested.low, tested.high, [delta, gap_of((rest_delta, delta))]
            p_value = max(p_value, factor * (1.0 if tested.p_value is None else tested.p_value))
        else:
            low, high = examples.interval(samples[number], value, resamples, options.seed)
            like_rest = None if alike is None else alike.get(-number)
            compared = (rest, value) if alike is None else (like_rest, alike.get(number))
            gaps = [gap_of(compared)]
            # What only the pooled metric found must also show in the metric itself.
            if finding.criterion >= criteria.own:
                inside = members([it.feature for it in dimensions], finding.parts)[criteria.relevant]
                own = 2 * math.exp(min(losses.log_p(inside) for losses in criteria.losses[: criteria.own]))
                if factor * own >= ALPHA and gaps[0] and spec.is_worse(gaps[0]):
                    own = examples.p_against_the_rest(slicing, number, compared, resamples, options.seed)
                p_value = max(p_value, factor * own)
        is_worse = p_value < ALPHA and all(gap is not None and spec.is_worse(gap) for gap in gaps)
        row = SliceFinding(
            where=Record((dimensions[n].name, dimensions[n].value(first, last)) for n, first, last in finding.parts),
            examples=sizes[number],
            value=value,
            rest=rest,
            low=low,
            high=high,
            p_adjusted=min(p_value, 1.0),
            verdict="worse" if is_worse else "inconclusive",
            baseline_value=before,
            delta=delta,
            rest_delta=rest_delta,
            rest_at_same_mix=like_rest,
        )
        measured.append(row)
    return measured


def _search(
    examples: ExampleTable, criteria: Criteria, dimensions: Sequence[Dimension], limit: int, options: SlicesOptions
) -> tuple[list[SliceFinding], list[str], int]:
    """The weak slices, the names of those in which more goes wrong than the metric shows, and the number tried."""
    used = [replace(it.feature, codes=it.feature.codes[criteria.relevant]) for it in dimensions]
    search = Search(used, criteria.losses)
    found = search.findings(limit + _SPARE)
    measured = _measured(examples, criteria, dimensions, found, options) if found else []
    # A later finding may have stood out only from what the earlier ones left.
    masked = [
        row.name
        for row, it in zip(measured, found, strict=True)
        if row.verdict != "worse"
        and criteria.losses[it.criterion].log_p(members(used, it.parts)) + it.log_factor < math.log(ALPHA)
    ]
    return [row for row in measured if row.verdict == "worse"], masked, search.candidates


def discover(examples: ExampleTable, options: SlicesOptions) -> Discovered:
    declared = {name for run in examples.runs for name in run.schema.slices}
    # Cluster columns are skipped: a slice that is one cluster has a sample size of 1.
    units = {run.schema.cluster for run in examples.runs}
    searched = examples.thinned()
    by_column = {
        name: [] if name in units else features.dimensions(searched, name, declared=name in declared)
        for name in examples.columns
    }
    dimensions, notes = [dimension for found in by_column.values() for dimension in found], []
    if skipped := [name for name, found in by_column.items() if not found]:
        text = f"Not searched, as ids, clusters or columns with nothing to group by: {quoted_listing(skipped, 8)}."
        notes.append(Note("skipped_columns", text))
    if not dimensions:
        return Discovered(findings=[], searched=[], candidates=0, notes=notes)

    if searched is not examples:
        text = (
            f"A random {searched.size:,} of the {examples.size:,} rows were searched, so a very small slice may be "
            "missed. The values are of all of them."
        )
        notes.append(Note("searched_a_sample", text))
    criteria = searched.criteria
    if (clusters := criteria.losses[0].cluster) is not None and (count := len(set(clusters.tolist()))) < FEW_CLUSTERS:
        text = f"The examples come in only {plural(count, 'cluster')}, so only a gross weakness can be significant."
        notes.append(Note("few_clusters", text))
    limit = FINDINGS if options.limit is None else options.limit
    weak, masked, candidates = _search(examples, criteria, dimensions, limit, options)
    if of_classes := [
        it
        for it in dimensions
        if not it.feature.ordered and criteria.follows_class(it.feature.codes[criteria.relevant])
    ]:
        weak += _search(examples, criteria.across_classes(), of_classes, limit, options)[0]
    if len(weak) > limit:
        notes.append(Note("more_findings", f"There are more findings. {flag('--limit')} shows them."))
    if masked and len(examples.runs) == 1:
        text = (
            f"More goes wrong in {listing(masked, 3)} than elsewhere, but the {examples.spec.title} there is not shown "
            "to be worse, as when some classes are rare or absent. Try a pooled metric, such as "
            f"{flag('--metric', 'micro_f1')}."
        )
        notes.append(Note("hidden_by_metric", text))
    return Discovered(weak[:limit], list(dict.fromkeys(it.name for it in dimensions)), candidates, notes)
