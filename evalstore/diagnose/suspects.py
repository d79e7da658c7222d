"""Likely label errors, from runs' scores or from their agreement."""

import itertools
import shlex
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import sqlalchemy as sa

from evalstore.compare.members import hidden_runs
from evalstore.compare.outcomes import example_name
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, constant, f
from evalstore.diagnose import selection, votes
from evalstore.diagnose.options import SuspectsOptions
from evalstore.diagnose.results import Suspect, Suspects
from evalstore.diagnose.selection import Selection
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.registry import HAS_COUNTS, Capability
from evalstore.scoring.datasets import dataset_of, reading_runs
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import id_and_repeat
from evalstore.tasks.examples import identity, restricted
from evalstore.testsets import versions
from evalstore.testsets.review import review_columns
from evalstore.testsets.versions import Settings
from evalstore.text.flags import flag
from evalstore.text.notes import Note

_CAUTION = Note(
    "suspects_not_errors",
    "These are suspects, not known errors: a model can be confidently wrong. Check each one. The ranking means "
    "something only if the models were not trained on these examples.",
)
_BY_CAPABILITY = {
    Capability.ONE_LABEL: votes.on_labels,
    Capability.LABEL_SETS: votes.on_label_sets,
    Capability.RANKS: votes.on_rankings,
}


def can_suspect(session: Session, runs: Sequence[StoredRun]) -> bool:
    """Whether `find_suspects` can use these runs: all store rows, and one has scores or there are several."""
    usable = all(run.schema.has_rows and not run.capabilities.isdisjoint(HAS_COUNTS) for run in runs)
    return usable and (len(runs) > 1 or votes.has_scores(dataset_of(session, runs[0])))


def _samples(session: Session, dataset: RunDataset) -> list[RunDataset]:
    """Several answers to one example vote as several runs would, since all of them have one label to correct."""
    if not dataset.schema.repeat:
        return [dataset]
    example = id_and_repeat(dataset.rows)[0]
    number = f.row_number().over(partition_by=example, order_by=dataset.rows.c.position).label("sample")
    others = (column for column in dataset.rows.c if column.name != "example_id")
    rows = session.stage(sa.select(example.label("example_id"), *others, number))
    most = session.one(sa.select(f.max(rows.c.sample)))[0]
    return [restricted(replace(dataset, rows=rows), rows.c.sample == constant(n)) for n in range(1, most + 1)]


def _best_suggestions(session: Session, chosen: Selection, scored: bool) -> Relation:
    capabilities = chosen.datasets[0].capabilities
    method = next((found for need, found in _BY_CAPABILITY.items() if need in capabilities), votes.on_whole_answers)
    every = method(chosen).subquery()
    order = [every.c.score.desc(), every.c.agreed.desc(), every.c.suggested]
    place = f.row_number().over(partition_by=every.c.example, order_by=order).label("place")
    # Without scores, one run that disagrees is no evidence against the label, so it takes two.
    ranked = sa.select(every, place).where(every.c.agreed >= constant(1 if scored else 2)).subquery()
    return session.stage(sa.select(ranked).where(ranked.c.place == constant(1)))


class _Ranking:
    def __init__(self, session: Session, chosen: Selection, found: Relation) -> None:
        self.session, self.dataset = session, votes.common_form(chosen, chosen.datasets[0])
        sides = [
            it.task.readable(it.rows, run.id).subquery() for run, it in zip(chosen.runs, chosen.datasets, strict=True)
        ]
        self.rows, self.found = sides[0], found
        self.source = chosen.joined(sides).join(self.found, self.found.c.example == identity(self.dataset, self.rows))
        self.columns = chosen.columns(sides)
        self.shown = chosen.with_sentence(self.columns, self.rows)

    def selecting(self, columns: dict[str, Expr]) -> Select:
        found = self.found.c
        order = [found.score.desc(), *([found.tiebreak.desc()] if "tiebreak" in found else []), self.rows.c.position]
        return (
            sa.select(*(value.label(name) for name, value in columns.items())).select_from(self.source).order_by(*order)
        )

    def first(self, limit: int) -> list[Suspect]:
        rows, task, columns = self.rows, self.dataset.task, self.shown
        fields = {"id": example_name(self.dataset, rows), "truth": rows.c.truth_text}
        fields |= {"suggested": self.found.c.suggested, "score": self.found.c.score}
        fields |= {"detail": rows.c.get("detail", sa.null())}
        fields |= {f"column{index}": value for index, value in enumerate(columns.values())}

        def suspect(row: Row) -> Suspect:
            values = Record((name, getattr(row, f"column{index}")) for index, name in enumerate(columns))
            suggested = task.show_suggestion(row.truth, row.suggested, row.detail)
            return Suspect(row.id, task.show(row.truth, row.detail), suggested, row.score, values, row.suggested)

        return [suspect(row) for row in self.session.rows(self.selecting(fields).limit(limit))]

    def write(self, path: Path, settings: Settings) -> None:
        own = dict(self.dataset.task.exported(self.dataset, self.rows))
        del own["prediction"]
        file = review_columns(
            settings,
            example_name(self.dataset, self.rows),
            own.pop("truth"),
            advice={"suggested": self.found.c.written},
            numbers={"score": self.found.c.score},
            details=own,
            kept=self.columns,
        )
        file.write(self.session, self.selecting(file.numbered()), path)


def _review_note(run: StoredRun, path: Path) -> Note:
    name, steps = run.run.truth.name if run.run.truth else "NAME", []
    if run.run.truth is None:
        steps.append(["evalstore", "truth", name, "--adopt", f"@{run.id}"])
    steps.append(["evalstore", "truth", name, str(path)])
    commands = " and ".join(f"`{shlex.join(words)}`" for words in steps)
    text = f"Edit the file's truth column where a label is wrong, and then run {commands}. Other columns are not read."
    return Note("review_suspects", text)


def find_suspects(session: Session, runs: Sequence[StoredRun], options: SuspectsOptions) -> Suspects:
    runs = list({run.id: run for run in runs}.values())
    if not runs:
        raise EvalstoreError("suspects needs a run with scores, or several runs on one test set.")
    chosen = selection.select(session, runs, "`suspects`")
    if unlabelled := next((run for run in runs if run.capabilities.isdisjoint(HAS_COUNTS)), None):
        raise EvalstoreError(f"{unlabelled} marks examples only as right or wrong, so it has no label to suggest.")
    scored = any(map(votes.has_scores, chosen.datasets))
    samples = [_samples(session, dataset) for dataset in chosen.datasets]
    voters = Selection([run for run, own in zip(runs, samples, strict=True) for _ in own], [*itertools.chain(*samples)])
    if not scored and len(voters.runs) < 2:
        takes_scores = chosen.datasets[0].task.has_confusion or Capability.LABEL_SETS in runs[0].capabilities
        raise EvalstoreError(
            f"{runs[0]} has no scores for its classes, and one run's bare answers can't tell a wrong label from a "
            "mistake. Name several runs on one test set"
            + (f", or ingest it with {flag('--score')}." if takes_scores else ".")
        )
    ranking = _Ranking(
        session, Selection(runs, [own[0] for own in samples]), _best_suggestions(session, voters, scored)
    )
    total = session.count(ranking.source)
    notes = [_CAUTION, *hidden_runs(session, runs), *chosen.notes]
    if options.output is not None:
        truth = runs[0].run.truth
        ranking.write(options.output, versions.find(session, truth.name).settings if truth else Settings())
        notes.append(_review_note(runs[0], options.output))
    return Suspects(
        runs=Rows(run.run for run in runs),
        evidence="scores" if scored else "agreement",
        total=total,
        suspects=Rows(ranking.first(options.limit)),
        path=None if options.output is None else str(options.output),
        notes=tuple(notes),
    )


def suspects(database: Database, names: Sequence[RunRef], options: SuspectsOptions) -> Suspects:
    with reading_runs(database, names, options.experiment, options) as session:
        options = replace(options, output=options.output and output_path(database, session, options.output))
        return find_suspects(session, [catalog.find_run(session, name, options.experiment) for name in names], options)
