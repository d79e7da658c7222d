"""The slices that a run was ingested with, each against the rest or against a baseline."""

import math
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from dataclasses import replace

import sqlalchemy as sa

from evalstore.compare import contrast
from evalstore.compare.comparison import slice_differences
from evalstore.compare.notes import pairing_notes
from evalstore.db import tables
from evalstore.db.catalog import StoredRun, display_names
from evalstore.db.session import Session
from evalstore.diagnose.example_table import ExampleTable, Slicing
from evalstore.diagnose.options import SlicesOptions
from evalstore.diagnose.results import SliceFinding
from evalstore.diagnose.selection import Selection
from evalstore.interface.results import Record
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.scoring.datasets import dataset_of
from evalstore.scoring.intervals import FEW_RESAMPLES
from evalstore.stats.inference import ALPHA, holm
from evalstore.stats.significance import gap_of, verdict
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import quoted_listing


def _example_tables(
    session: Session, run: StoredRun, names: Iterable[str], spec: MetricSpec, averaging: Averaging
) -> dict[str, ExampleTable]:
    """For each of these slice columns of one run, a table that holds it."""
    if not (run.schema.has_rows or run.schema.cluster or run.schema.score_codes):
        known = {name.casefold(): name for name in run.schema.slices}
        return {name: ExampleTable.of_counts(session, run, known[name.casefold()], spec, averaging) for name in names}
    dataset = dataset_of(session, run)
    # A row that came back from Spark stands for several examples.
    dataset = replace(dataset, schema=replace(dataset.schema, counted=not dataset.schema.one_each))
    return dict.fromkeys(names, ExampleTable.of(session, Selection([run], [dataset]), spec, averaging, kept=False))


def _counted_values(session: Session, run: StoredRun) -> tuple[Mapping[str, Sequence[str]], list[Note]]:
    slices, values = tables.rows_of(tables.slices, run.id), defaultdict[str, list[str]](list)
    query = sa.select(slices).where(slices.c.name.is_not(None), slices.c.counted).order_by(slices.c.slice_id)
    for row in session.rows(query):
        values[row.name].append(row.value)
    crowded = session.rows(
        sa.select(slices.c.name).where(~slices.c.counted, slices.c.n > 0).distinct().order_by(slices.c.name)
    )
    text = (
        f"Only the largest values of {quoted_listing(row.name for row in crowded)} are listed. {flag('--discover')} "
        "tries more."
    )
    return values, [Note("uncounted_slices", text)] if crowded else []


def _of_column(
    examples: ExampleTable, name: str, texts: Sequence[str], options: SlicesOptions
) -> Iterator[tuple[SliceFinding, float | None]]:
    """Each with a p-value that is not yet corrected, and the gap that was tested."""
    slicing = Slicing.by_values(examples.column(name), texts)
    tested = examples.thinned(slicing.key)
    criteria = tested.criteria
    draws = (min(options.resamples, FEW_RESAMPLES), options.seed)
    (values, sizes), samples = examples.values(0, slicing), examples.samples(slicing, range(1, len(texts) + 1))
    codes = tested.array(sa.func.coalesce(Slicing.by_values(tested.column(name), texts).key, 0))[criteria.relevant]
    is_of_classes = criteria.follows_class(codes)
    criteria = criteria.across_classes() if is_of_classes else criteria
    alike = examples.at_one_mix(slicing) if examples.has_mix and not is_of_classes else None
    gains = [losses.negated() for losses in criteria.losses]
    for number, text in enumerate(texts, 1):
        value, rest, p_value = values[number], values.get(-number), None
        compared = (rest, value) if alike is None else (alike.get(-number), alike.get(number))
        if (gap := gap_of(compared)) is not None:
            towards_gap = criteria.losses if examples.spec.is_worse(gap) else gains
            tails = [math.exp(it.log_p(codes == number)) for it in towards_gap]
            p_value, pooled = (
                2 * len(tails) * min(part, default=1) for part in (tails[: criteria.own], tails[criteria.own :])
            )
            if pooled < ALPHA and pooled < p_value / 10:
                p_value = min(p_value, max(pooled, examples.p_against_the_rest(slicing, number, compared, *draws)))
            p_value = min(p_value, 1.0) if gap else 1.0
        low, high = examples.interval(samples[number], value, *draws)
        row = SliceFinding(
            where=Record({name: text}),
            examples=sizes[number],
            value=value,
            rest=rest,
            low=low,
            high=high,
            p_adjusted=p_value,
            verdict="inconclusive",
            rest_at_same_mix=None if alike is None else compared[0],
        )
        yield row, gap


def against_the_rest(
    session: Session, run: StoredRun, spec: MetricSpec, averaging: Averaging, options: SlicesOptions
) -> tuple[list[SliceFinding], list[Note]]:
    by_column, notes = _counted_values(session, run)
    if not by_column:
        return [], notes
    table_of = _example_tables(session, run, by_column, spec, averaging)
    rows = [row for name, texts in by_column.items() for row in _of_column(table_of[name], name, texts, options)]
    adjusted = holm([row.p_adjusted for row, _ in rows])
    return [
        replace(row, p_adjusted=p, verdict=verdict(spec.metric, gap, p))
        for (row, gap), p in zip(rows, adjusted, strict=True)
    ], notes


def against_a_baseline(
    session: Session, runs: tuple[StoredRun, StoredRun], spec: MetricSpec, averaging: Averaging, options: SlicesOptions
) -> tuple[list[SliceFinding], list[Note], contrast.Contrast]:
    """The slices of `compare`, with the values of each one's rest."""
    found = contrast.Reader(session, runs, spec, averaging).contrast(runs)
    by_column = defaultdict(list)
    for difference in slice_differences(found.test(session, options.resamples, options.seed), spec):
        by_column[difference.by].append(difference)
    notes = pairing_notes([found], display_names(run.run for run in runs))
    if not by_column:
        return [], notes, found
    # For each run, its tables and its side in them.
    if found.pairing.matched:
        both = ExampleTable.of(session, Selection(runs, found.datasets), spec, averaging, kept=False)
        sources = [(dict.fromkeys(by_column, both), side) for side in (0, 1)]
    else:
        sources = [(_example_tables(session, run, by_column, spec, averaging), 0) for run in runs]
    rows = []
    for name, differences in by_column.items():
        texts = [it.value for it in differences]
        before, after = (
            table_of[name].values(side, Slicing.by_values(table_of[name].column(name), texts))[0]
            for table_of, side in sources
        )
        rows += [
            SliceFinding(
                where=Record({name: it.value}),
                examples=it.examples,
                value=it.run_value,
                rest=after.get(-number),
                low=it.low,
                high=it.high,
                p_adjusted=it.p_adjusted,
                verdict=it.verdict,
                baseline_value=it.baseline_value,
                delta=it.delta,
                rest_delta=gap_of((before.get(-number), after.get(-number))),
            )
            for number, it in enumerate(differences, 1)
        ]
    return rows, notes, found
