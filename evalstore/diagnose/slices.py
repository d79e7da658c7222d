"""Where a run is weak, or lost against a baseline: among its declared slices, or wherever a search finds it."""

import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.diagnose import declared, selection
from evalstore.diagnose.discovery import discover
from evalstore.diagnose.example_table import ExampleTable
from evalstore.diagnose.options import SlicesOptions
from evalstore.diagnose.results import SliceFinding, Slices
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import SMALL_SLICE, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.scoring import values as metric_values
from evalstore.scoring.costs import requested_metric
from evalstore.scoring.datasets import reading_runs, require_known, same_task
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import listing


def _reference(session: Session, run: StoredRun) -> str:
    """A run's name where no other run has it, and otherwise its id."""
    name = run.run.name
    is_own = [found.id for found in catalog.select_runs(session, None, [name])] == [run.id]
    return name if is_own and name[0] not in "-@" else f"@{run.id}"


def _with_commands(
    session: Session,
    runs: Sequence[StoredRun],
    rows: Sequence[SliceFinding],
    options: SlicesOptions,
    store: Path | None,
) -> list[SliceFinding]:
    start = ["evalstore", "examples", _reference(session, runs[-1])]
    start += ["--baseline", _reference(session, runs[0])] if len(runs) > 1 else []
    end = [] if options.metric is None else ["--metric", options.metric]
    end += [] if options.beta is None else ["--beta", repr(options.beta)]
    end += ["--costs", str(options.costs)] if isinstance(options.costs, str | Path) else []
    if any(run.run.truth for run in runs):
        end += options.truth_flags
    end += [] if store is None else ["--store", str(store)]

    def command(row: SliceFinding) -> str:
        where = (word for name, value in row.where.items() for word in ("--where", f"{name}={value}"))
        return shlex.join([*start, *where, *end])

    return [replace(row, command=command(row)) for row in rows]


def _weakest_first(rows: Sequence[SliceFinding], spec: MetricSpec, *, by_change: bool) -> list[SliceFinding]:
    def key(row: SliceFinding) -> tuple[bool, float, int]:
        value = row.delta if by_change else row.value
        return value is None, round(value or 0, 12) * (1 if spec.metric.higher_is_better else -1), -row.examples

    return sorted(rows, key=key)


def _nothing_found(runs: Sequence[StoredRun], searched: Sequence[str], spec: MetricSpec) -> Note:
    if not searched:
        return Note(
            "nothing_to_search",
            f"There is nothing to search in {runs[-1]}. Store more columns with {flag('--slice')} or {flag('--keep')}.",
        )
    if len(runs) == 1:
        found = f"No slice has a significantly worse {spec.title} than the rest, class for class."
    else:
        found = f"No slice lost significantly more {spec.title} than the rest. `evalstore compare` tests the whole run."
    return Note("nothing_found", f"{found} A small or mild weakness can go unnoticed.")


def _declared_notes(runs: Sequence[StoredRun], rows: Sequence[SliceFinding]) -> list[Note]:
    if not rows:
        whose = f"{runs[0]} has no slices" if len(runs) == 1 else f"{runs[0]} and {runs[1]} have no slices to compare"
        return [
            Note(
                "no_slices",
                f"{whose}. Ingest with {flag('--slice', 'COL')}, or search the kept columns with {flag('--discover')}.",
            )
        ]
    small = [row.name for row in rows if row.examples < SMALL_SLICE]
    text = f"Small slices, with under {SMALL_SLICE} examples: {listing(small)}."
    return [Note("small_slices", text)] if small else []


def _averaging_notes(session: Session, run: StoredRun, spec: MetricSpec, averaging: Averaging) -> list[Note]:
    """Say so where `metrics --by` gives a slice another value."""
    if spec.scope != "macro":
        return []
    source = metric_values.source_for(session, [run], [spec], sliced=True)
    ours, theirs = (
        metric_values.values(session, source, [spec], replace(averaging, truth_only=only), [run])
        for only in (True, False)
    )
    if all(abs((ours[place][1][spec.name] or 0) - (theirs[place][1][spec.name] or 0)) < 1e-12 for place in ours):
        return []
    text = (
        f"Here {spec.name} covers the classes that each slice's truth holds, as in `compare`. `metrics --by` also "
        "counts labels that a slice's truth lacks, so some of its values differ."
    )
    return [Note("truth_classes_only", text)]


def find_slices(
    session: Session, run: StoredRun, baseline: StoredRun | None, options: SlicesOptions, store: Path | None = None
) -> Slices:
    """`store` is named in the commands that list each slice's examples."""
    runs = [run] if baseline is None else [baseline, run]
    same_task(runs)
    for side in runs:
        side.require_truth()
    spec, averaging = requested_metric(session, runs, options)
    if spec.metric.grows_with_size and (baseline is None or options.discover):
        raise EvalstoreError(f"{spec.name} grows with a slice's size, so it can't be set against the rest. Use a mean.")
    stored = metric_values.whole_runs(session, runs, [spec], averaging)
    wholes = [stored[it.id][spec.name] for it in runs]
    searched, candidates, listable = tuple[str, ...](), None, all(it.schema.has_rows for it in runs)
    if options.discover:
        chosen = selection.select(session, runs, flag("--discover"))
        table = ExampleTable.of(session, chosen, spec, averaging, kept=True)
        if chosen.is_partial:
            wholes = [table.whole(side) for side in (0, 1)]
        if None in wholes:
            raise EvalstoreError(
                f"The {spec.title} of {runs[wholes.index(None)]} is undefined, so there is nothing to search."
            )
        found = discover(table, options)
        rows, searched, candidates = list(found.findings), tuple(found.searched), found.candidates
        notes = [*chosen.notes, *found.notes]
        if not rows and all(note.code != "more_findings" for note in notes):
            notes.insert(0, _nothing_found(runs, searched, spec))
    else:
        if baseline is None:
            rows, notes = declared.against_the_rest(session, run, spec, averaging, options)
        else:
            rows, notes, compared = declared.against_a_baseline(session, (baseline, run), spec, averaging, options)
            wholes, listable = list(compared.values), listable and compared.pairing.matched
        notes += _declared_notes(runs, rows) + (_averaging_notes(session, run, spec, averaging) if rows else [])
        rows = _weakest_first(rows, spec, by_change=baseline is not None)[: options.limit]
    if run.schema.has_rows:
        rows = _with_commands(session, runs if listable else [run], rows, options, store)
    return Slices(
        run=run.run,
        baseline=baseline.run if baseline else None,
        metric=spec.name,
        value=wholes[-1],
        baseline_value=wholes[0] if baseline else None,
        slices=Rows(rows),
        searched=searched,
        candidates=candidates,
        notes=tuple(notes),
        title=spec.title,
    )


def slices(database: Database, name: RunRef, options: SlicesOptions) -> Slices:
    with reading_runs(database, [name, options.baseline], options.experiment, options) as session:
        require_known(catalog.find_run(session, name, options.experiment), "its slices")
        store = database.path if database.is_named else None
        return find_slices(session, *selection.run_and_baseline(session, name, options), options, store)
