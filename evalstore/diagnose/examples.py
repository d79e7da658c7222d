"""The examples that match a question, the most telling first."""

import operator
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any, cast

import sqlalchemy as sa

from evalstore.columns.roles import plain_name
from evalstore.compare import outcomes
from evalstore.compare.disagreement import has_changed, in_common
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.outputs import output_path
from evalstore.db.session import Row, Session
from evalstore.db.sql import Expr, Relation, Select, constant, f, integers
from evalstore.db.sql import only as list_of
from evalstore.diagnose import selection
from evalstore.diagnose.cards import Card, cards, drawn_from
from evalstore.diagnose.options import ExamplesOptions
from evalstore.diagnose.results import Examples, ListedExample
from evalstore.diagnose.selection import Selection
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.interface.values import RunRef
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.readers.writing import OutputColumns
from evalstore.scoring.costs import requested_metric
from evalstore.scoring.datasets import find_class, reading_runs, same_task
from evalstore.scoring.parts import at_threshold
from evalstore.tasks.base import RunDataset
from evalstore.tasks.columns import id_and_repeat, kept_columns, merged
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import nearest, quoted, quoted_listing

_HINTED = 200
FALSE_KINDS = ("false-negative", "false-positive")


class _Question:
    """One run's assessed rows, joined to its baseline's, and the conditions on them."""

    def __init__(self, session: Session, chosen: Selection, spec: MetricSpec, averaging: Averaging) -> None:
        self.session, self.chosen, self.spec, self.dataset = session, chosen, spec, chosen.datasets[-1]
        self.sides = [
            outcomes.assessed(*side, spec, averaging) for side in zip(chosen.runs, chosen.datasets, strict=True)
        ]
        self.rows, self.before = self.sides[-1], self.sides[0] if len(self.sides) > 1 else None
        self.source = chosen.joined(self.sides)
        self.columns = merged([chosen.columns(self.sides), self._further_columns()])
        self.shown = chosen.with_sentence(self.columns, self.rows)
        self.notes = list(chosen.notes)

    def _further_columns(self) -> dict[str, Expr]:
        schema, rows = self.dataset.schema, self.rows
        measures = {name: f.list_extract(rows.c.measures, constant(i)) for i, name in enumerate(schema.measures, 1)}
        # Where ids repeat, they are the clusters.
        return ({schema.cluster: rows.c.cluster} if schema.cluster and not schema.repeat else {}) | measures

    def _wrong(self, side: int, label: str | None) -> list[Expr]:
        """How many false negatives and false positives an example has, in one class or in all."""
        dataset = self.chosen.datasets[side]
        lists = dataset.task.wrong_classes(self.sides[side])
        if label is None:
            return [f.len(codes) for codes in lists]
        picked = integers(dataset.picked([find_class(self.session, self.chosen.runs, label)[1]]) or ())
        return [f.len(list_of(codes, lambda code: f.list_contains(picked, code))) for codes in lists]

    def mistake(self, kind: str, label: str | None) -> Expr:
        task = self.dataset.task
        kinds = [*FALSE_KINDS, *task.mistake_kinds]
        wanted = next((it for it in kinds if plain_name(it) == plain_name(kind)), None)
        if wanted is None:
            raise EvalstoreError(f"{flag('--mistake')} takes {quoted_listing(kinds, 8)}, not {quoted(kind)}.")
        if wanted in FALSE_KINDS or (query := task.mistakes(self.dataset.rows)) is None:
            return self._wrong(-1, label)[kinds.index(wanted)] > constant(0)
        found = query.subquery().c
        of_class = [] if label is None else [found.type == find_class(self.session, self.chosen.runs, label)[0]]
        return self.rows.c.position.in_(sa.select(found.position).where(found.kind == wanted, found.counts, *of_class))

    def _outcome_in(self, only: str, label: str) -> Expr:
        before, after = (operator.add(*self._wrong(side, label)) for side in (0, -1))
        none, holds = constant(0), self._holds(-1, True, label)
        outcomes = {"wrong": after > none, "right": holds & (after == none), "improved": after < before}
        outcomes |= {"worsened": after > before, "fixed": (before > none) & (after == none)}
        return cast(Expr, outcomes.get(only, (before == none) & (after > none)))

    def outcome(self, only: str, label: str | None) -> Expr:
        if only == "pending":
            return self.rows.c.truth.is_(None)
        if self.before is not None and only == "changed":
            return has_changed(self.before, self.rows)
        if label is not None:
            return self._outcome_in(only, label)
        if self.before is None or only in ("right", "wrong"):
            return self.rows.c.is_right if only == "right" else ~self.rows.c.is_right
        return outcomes.has_change(only, self.dataset, self.spec, self.before, self.rows)

    def where(self, name: str, values: Sequence[str]) -> Expr:
        """Several values of one column stand for any of them."""
        roles = {"truth": (-1, True), "prediction": (-1, False)}
        roles |= {} if self.before is None else {"baseline_prediction": (0, False)}
        if role := roles.get(plain_name(name)):
            return sa.or_(*(self._holds(*role, value) for value in values))
        column = selection.find_column({"id": self.rows.c.id} | self.shown, name)
        if column is None:
            raise selection.unknown_column(self.chosen.runs[-1], name, [*roles, "id", *self.shown])
        found = [selection.matches(self.session, self.source, column, value) for value in values]
        if column is self.rows.c.id and self.dataset.schema.repeat:
            found = [it | (id_and_repeat(self.rows)[0] == value) for it, value in zip(found, values, strict=True)]
        for value, condition in zip(values, found, strict=True):
            if not self.session.first(sa.select(constant(1)).select_from(self.source).where(condition)):
                self.notes.append(self._unmatched(name, column, value))
        return sa.or_(*found)

    def _unmatched(self, name: str, column: Expr, value: str) -> Note:
        values = sa.select(sa.cast(column, sa.String).label("text")).select_from(self.source).subquery().c.text
        common = sa.select(values).where(values.is_not(None)).group_by(values).order_by(f.count().desc(), values)
        known = [row.text for row in self.session.rows(common.limit(_HINTED))]
        hint = nearest(value, known) or (f" Its commonest values are {quoted_listing(known[:5])}." if known else "")
        return Note("no_such_value", f"No {self.dataset.task.unit} has {quoted(value)} in {quoted(name)}.{hint}")

    def _holds(self, side: int, is_truth: bool, label: str) -> Expr:
        """Whether one side of an example has a class, an item or a word. An empty prediction is no answer."""
        dataset, rows = self.chosen.datasets[side], self.sides[side]
        if not label:
            return sa.false() if is_truth else rows.c.prediction.is_(None)
        if (items := dataset.task.items(rows, truth=is_truth)) is not None:
            return f.list_contains(items, label)  # type: ignore[no-any-return]
        _, key = find_class(self.session, self.chosen.runs, label)
        codes = integers(dataset.picked([key]) or ())
        if dataset.task.has_confusion:
            return f.list_contains(codes, rows.c.truth if is_truth else rows.c.prediction)  # type: ignore[no-any-return]
        return f.list_has_any(f.list_concat(rows.c.hits, rows.c.misses if is_truth else rows.c.extras), codes)  # type: ignore[no-any-return]

    def texts(self) -> list[Expr]:
        sides = zip(self.chosen.datasets, self.sides, strict=True)
        kept = merged([kept_columns(*side) for side in sides])
        return [*kept.values(), *self.dataset.task.texts(self.rows)]

    def search(self, text: str) -> Expr:
        if not (searched := self.texts()):
            raise EvalstoreError(
                f"{self.chosen.runs[-1]} has no text to search. Ingest it with {flag('--keep', 'COL')}."
            )
        wanted = f.lower(f.nfc_normalize(text))
        return sa.or_(*(f.contains(f.lower(f.nfc_normalize(column)), wanted) for column in searched))

    def change(self) -> Expr:
        if self.before is None:
            return sa.cast(sa.null(), sa.String)
        return outcomes.change_name(self.dataset, self.spec, self.before, self.rows)

    def selecting(self, columns: Mapping[str, Expr], conditions: Sequence[Expr], only: str | None) -> Select:
        order = outcomes.most_telling(self.rows, self.before, gains=only in ("fixed", "improved"))
        labelled = (value.label(name) for name, value in columns.items())
        return sa.select(*labelled).select_from(self.source).where(*conditions).order_by(*order)


def _listed(question: _Question, conditions: Sequence[Expr], options: ExamplesOptions) -> list[ListedExample]:
    rows, before, task = question.rows, question.before, question.dataset.task
    fields: dict[str, Any] = {"change": question.change(), "value": rows.c.value, "n": rows.c.n}
    fields["baseline_value"] = sa.null() if before is None else before.c.value
    fields |= {f"side{index}": drawn_from(side) for index, side in enumerate(question.sides)}
    fields |= {f"column{index}": value for index, value in enumerate(question.shown.values())}
    query = question.selecting(fields, conditions, options.only).limit(options.limit).offset(options.offset)
    found = question.session.rows(query)
    columns = [{name: getattr(row, f"column{n}") for n, name in enumerate(question.shown)} for row in found]
    # A sentence is drawn in its truth and its prediction, and so is no column of the card.
    drawn = [{name: values[name] for name in question.columns} for values in columns]
    sides = [
        cards(
            question.session,
            dataset,
            question.spec,
            [(getattr(row, f"side{n}"), it) for row, it in zip(found, drawn, strict=True)],
        )
        for n, dataset in enumerate(question.chosen.datasets)
    ]

    def example(row: Row, values: Mapping[str, Any], *answers: Card) -> ListedExample:
        own = answers[-1]
        texts = (own.truth, own.prediction, answers[0].prediction if answers[1:] else None)
        truth, prediction, earlier = (None if text is None else task.show(text, own.detail) for text in texts)
        return ListedExample(
            id=own.example,
            truth=truth,
            prediction=prediction,
            baseline_prediction=earlier,
            columns=Record(values),
            right=own.is_right,
            change=row.change,
            value=row.value,
            baseline_value=row.baseline_value,
            confidence=own.confidence,
            count=int(row.n),
            shown=tuple(answer.shown for answer in answers),
        )

    return list(map(example, found, columns, *sides))


def _scores(dataset: RunDataset, rows: Relation, prefix: str) -> dict[str, Expr]:
    """A column for each scored class, or one for the winner's confidence."""
    codes = dataset.schema.score_codes
    if not codes:
        return {f"{prefix}confidence": rows.c.confidence} if Capability.CONFIDENCE in dataset.capabilities else {}
    labels = {found.code: found.label for found in dataset.classes}
    names = ["score"] if len(codes) == 1 and dataset.task.has_confusion else [f"score_{labels[code]}" for code in codes]
    return {prefix + name: f.list_extract(rows.c.scores, constant(index)) for index, name in enumerate(names, 1)}


def _write(question: _Question, conditions: Sequence[Expr], only: str | None, path: Path) -> None:
    rows, before, dataset = question.rows, question.before, question.dataset
    file = OutputColumns()
    file.add_texts({"id": rows.c.id, **dataset.task.exported(dataset, rows)})
    file.add_numbers({"right": rows.c.is_right, "value": rows.c.value})
    if before is not None:
        earlier = question.chosen.datasets[0]
        answer = dataset.task.exported(earlier, before)["prediction"]
        file.add_texts({"baseline_prediction": answer, "change": question.change()})
        file.add_numbers({"baseline_value": before.c.value})
    for name, value in question.columns.items():
        (file.add_numbers if name in dataset.schema.measures else file.add_texts)({name: value})
    file.add_numbers({"weight": rows.c.weight} if dataset.schema.weighted else {})
    file.add_numbers({"count": rows.c.n} if dataset.schema.counted else {})
    file.add_numbers(_scores(dataset, rows, ""))
    if before is not None:
        file.add_numbers(_scores(question.chosen.datasets[0], before, "baseline_"))
    file.write(question.session, question.selecting(file.numbered(), conditions, only), path)


def find_examples(session: Session, run: StoredRun, baseline: StoredRun | None, options: ExamplesOptions) -> Examples:
    runs = [run] if baseline is None else [baseline, run]
    is_unlabelled = any(it.run.pending and not it.run.examples for it in runs) and options.only is None
    if is_unlabelled or (options.only in ("changed", "pending") and any(it.run.pending for it in runs)):
        same_task(runs)
        chosen = Selection(runs, in_common(session, runs))
    else:
        chosen = selection.select(session, runs, "`examples`")
    cut = [at_threshold(dataset, it, options.threshold) for dataset, it in zip(chosen.datasets, runs, strict=True)]
    chosen = replace(chosen, datasets=cut)
    spec, averaging = requested_metric(session, runs, options)
    question = _Question(session, chosen, spec, averaging)
    conditions = [
        question.where(name, values) for name, values in selection.by_column(options.where, question.columns).items()
    ]
    conditions += [] if options.only is None else [question.outcome(options.only, options.label)]
    conditions += [] if options.mistake is None else [question.mistake(options.mistake, options.label)]
    conditions += [] if options.search is None else [question.search(options.search)]
    sizes = sa.select(f.sum(question.rows.c.n), f.sum(question.rows.c.w), f.count()).select_from(question.source)
    total, weight, listed = session.one(sizes.where(*conditions))
    if options.output is not None:
        _write(question, conditions, options.only, options.output)
    return Examples(
        run=run.run,
        baseline=baseline.run if baseline else None,
        metric=spec.name,
        total=int(total or 0),
        weight=(weight or 0.0) if run.schema.weighted else None,
        examples=Rows(_listed(question, conditions, options) if total and options.limit else ()),
        path=None if options.output is None else str(options.output),
        notes=tuple(question.notes),
        only=options.only,
        graded=not question.dataset.task.has_confusion or outcomes.has_own_values(question.dataset, spec),
        column_names=tuple(question.shown),
        searchable=bool(question.texts()),
        listed=listed,
    )


def examples(database: Database, name: RunRef, options: ExamplesOptions) -> Examples:
    with reading_runs(database, [name, options.baseline], options.experiment, options) as session:
        options = replace(options, output=options.output and output_path(database, session, options.output))
        return find_examples(session, *selection.run_and_baseline(session, name, options), options)
