"""Notes on what a metric's value rests on: clipped probabilities, tied scores, missing truths and measures, costs."""

from collections.abc import Mapping, Sequence

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.runs import Run
from evalstore.metrics.averages import THIN, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import cost_notes
from evalstore.tasks import TASKS
from evalstore.text.notes import Note
from evalstore.text.wording import listing, plural

# A year of nights may each have examples pending. The newest speak for them.
_MOST_RUNS = 5


def _note(spec: MetricSpec, examples: str) -> Note:
    tally = spec.metric.caveat
    assert tally is not None
    return Note(tally.name, tally.meaning.format(examples=examples, metric=spec.name, measure=spec.measure))


def thin_tails(examples: int, specs: Sequence[MetricSpec]) -> list[Note]:
    """For percentiles with so few examples beyond them that resampling can't show how far they might move."""
    levels = {spec.name: spec.metric.level for spec in specs if spec.metric.level is not None}
    thin = [name for name, level in levels.items() if examples * min(level, 1 - level) < THIN - 1e-9]
    text = f"Under {THIN} examples lie beyond {listing(thin)}, so an interval may be too narrow."
    return [Note("thin_tail", text)] if thin else []


def of_truth(run: Run, name: str = "") -> list[Note]:
    """Where a run is not scored on all of its test set, or of its own examples."""
    notes = [note for note in run.warnings if note.code in ("examples_added_later", "examples_retired", "not_scored")]
    size = plural(run.examples + run.pending, TASKS[run.task].unit)
    if run.estimated:
        text = (
            f"Its figures are {run.rests_on} examples, taking the labelled ones to be like others with the same "
            "prediction."
        )
        notes.append(Note("pending", text))
    elif run.pending:
        notes.append(
            Note("pending", f"Of {size}, {run.pending:,} wait for a truth. The figures are of the labelled ones alone.")
        )
    notes += [Note("needs_labels", run.needs_labels)] if run.needs_labels else []
    return [note.about(name) for note in notes] if name else notes


def of_run(run: StoredRun, specs: Sequence[MetricSpec], values: Mapping[str, float | None]) -> list[Note]:
    """`values` include those of the specs' caveats."""
    counts = [(spec, values[spec.caveat.name]) for spec in specs if spec.caveat]
    notes = dict.fromkeys(_note(spec, plural(count, TASKS[run.run.task].unit)) for spec, count in counts if count)
    return [*of_truth(run.run), *notes]


def of_runs(session: Session, runs: Sequence[StoredRun], spec: MetricSpec, names: Mapping[int, str]) -> list[Note]:
    """For a metric across runs, which go by `names`."""
    notes = [] if spec.costs is None else cost_notes(session, runs, spec.costs)
    notes += [note for run in runs[-_MOST_RUNS:] for note in of_truth(run.run, names[run.id])]
    notes += thin_tails(min(run.run.examples for run in runs), [spec])
    sizes = sorted({run.run.examples for run in runs if spec.applies(run.capabilities)})
    if spec.metric.grows_with_size and len(sizes) > 1:
        text = f"These runs have from {sizes[0]:,} to {sizes[-1]:,} examples, and {spec.name} grows with their number."
        notes.append(Note("totals_of_unequal_runs", f"{text} The mean is the fairer guide."))
    if (tally := spec.caveat) is None:
        return notes
    found = metric_values.whole_runs(session, runs, [tally], Averaging())
    counts = {run.id: (found[run.id][tally.name], TASKS[run.run.task].unit) for run in runs}
    parts = [f"{plural(count, unit)} of {names[run_id]}" for run_id, (count, unit) in counts.items() if count]
    return [*notes, _note(spec, listing(parts, 3))] if parts else notes
