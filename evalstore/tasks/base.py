"""What a task must say about its rows for everything else to work on them."""

import importlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from types import SimpleNamespace
from typing import Any, Literal

import sqlalchemy as sa

from evalstore.columns.shapes import Shape
from evalstore.db import tables
from evalstore.db.catalog import Class, RunSchema, StoredRun, classes_of
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, Select, constant, double, each, f, integers, total, when
from evalstore.interface.runs import Piece
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability, Kind, Terms

# An example's truth and its prediction, each in pieces that hold their own spaces.
Marked = tuple[tuple[Piece, ...], tuple[Piece, ...]]


@dataclass(frozen=True)
class RunDataset:
    """One run, stored or about to be, as the queries over its rows need it."""

    task: "Task"
    capabilities: frozenset[str]
    schema: RunSchema
    classes: Sequence[Class]
    # One row per example, as `Task.stored_rows` gives them and with the sums `n`, `w` and `w2`.
    rows: Relation
    # The same outcomes and sums, but with equal examples merged where that is at hand.
    cells: Relation
    # The same for each slice, where `cells` are merged across slices.
    slice_cells: Relation | None = None
    # The examples that wait for their truth, in the columns of `rows`, where the run is to be estimated as a whole.
    pending: Relation | None = None
    # Once it has been, the `Estimate` that its rows were weighted by.
    estimate: Any = None

    @property
    def has_scores(self) -> bool:
        return bool(self.schema.score_codes) or Capability.CONFIDENCE in self.capabilities

    def class_keyed(self, key: str | None) -> Class | None:
        """With no key, the positive class."""
        return next((it for it in self.classes if (it.positive if key is None else it.key == key)), None)

    @classmethod
    def of(cls, session: Session, task: "Task", run: StoredRun, rows: Relation) -> "RunDataset":
        """A stored run, with its `rows` and their sums."""
        classes = classes_of(session, run.id)
        if run.run.pending and run.schema.has_rows:
            dataset = cls(task, run.capabilities, run.schema, classes, rows, rows).apart_from_pending()
            return dataset if run.run.estimated else replace(dataset, pending=None)
        if not task.has_confusion:
            return cls(task, run.capabilities, run.schema, classes, rows, rows)
        stored = tables.rows_of(tables.confusion, run.id)
        cells = sa.select(stored, f.list_value(stored.c.slice_id).label("slices"))
        whole = cells.where(stored.c.slice_id == constant(tables.WHOLE_RUN))
        return cls(task, run.capabilities, run.schema, classes, rows, whole.subquery(), cells.subquery())

    def apart_from_pending(self) -> "RunDataset":
        """From rows among which the pending examples have a null truth."""
        is_pending = self.rows.c.truth.is_(None)
        labelled, pending = (sa.select(self.rows).where(it).subquery() for it in (~is_pending, is_pending))
        return replace(self.with_rows(labelled), pending=pending)

    def with_rows(self, rows: Relation) -> "RunDataset":
        """Other examples, or the same with other outcomes, for which the stored cells don't hold."""
        return replace(self, rows=rows, cells=rows, slice_cells=None, pending=None)

    def picked(self, keys: Sequence[str] | None) -> list[int] | None:
        return None if keys is None else [found.code for found in self.classes if found.key in keys]

    def measure(self, rows: Relation, name: str) -> Expr:
        place = constant(list(self.schema.measures).index(name) + 1)
        return f.list_extract(rows.c.measures, place)  # type: ignore[no-any-return]


def with_sums(rows: Relation) -> Select:
    if "w2" in rows.c:  # Examples that were merged on a cluster come with their sums.
        return sa.select(rows)
    copies, weight = f.coalesce(rows.c.copies, constant(1)), f.coalesce(rows.c.weight, constant(1.0))
    return sa.select(*rows.c, copies.label("n"), (copies * weight).label("w"), (copies * weight * weight).label("w2"))


class Task(ABC):
    name: str
    # What one example is called.
    unit = "example"
    shape = Shape.OTHER
    capabilities: frozenset[Capability]
    # The options of `ingest` that this task reads and some others don't.
    options: frozenset[str] = frozenset()
    default_metric: str
    # The numbers that people want first.
    headline: tuple[str, ...]
    # Those that go before them where a run has a positive class, and those that `--k` asks for.
    positive_headline = ("f1", "precision", "recall")
    headline_at_k: tuple[str, ...] = ("accuracy_at_K",)
    # The columns that decide an example's counts. Examples equal in these are resampled as one cell.
    outcome_columns: tuple[str, ...]
    # Whether an example has one true and one predicted class, so that a confusion matrix says it all.
    has_confusion = False
    # Whether an example counts at most once towards each class, which exact tests assume.
    counts_once = True
    # Whether a run with pending examples can be estimated as a whole, which takes the methods for that below.
    is_estimable = False
    # The kinds that `mistakes` tells apart.
    mistake_kinds: tuple[str, ...] = ()
    # How a page sets out what `mark` gives: on one line, as lines under each other, as such lines with only
    # boundaries marked, or as lists side by side.
    set_as: Literal["inline", "lines", "boundaries", "lists"] = "inline"
    # How a reviewer gives a truth: as one label, several, spans, a grade for each item, or the stored text itself.
    edited_as: Literal["label", "labels", "spans", "grades", "text"] = "text"

    @property
    def layout(self) -> Any:
        """How this task's files become rows: a `TaskLayout`, by default the `layout` module beside the task."""
        return importlib.import_module(".layout", type(self).__module__.rpartition(".")[0])

    def is_proportion(self, spec: MetricSpec) -> bool:
        """Whether the value is a share of independent trials, each example giving one at most."""
        metric = spec.metric
        if metric.trials is None or spec.scope in ("macro", "samples", "weighted"):
            return False
        if metric.kind is Kind.EXAMPLE:
            return True
        if spec.scope != "micro":
            return self.counts_once
        # Pooled over classes, an example is one trial only where the trials are the truths or the predictions.
        return self.has_confusion and metric.one_sided

    def shares_trials(self, spec: MetricSpec) -> bool:
        """Whether the spec counts examples over a denominator that two runs on one test set have in common."""
        weighted_by_truth = spec.scope == "weighted" and self.has_confusion
        return spec.metric.shares_trials and (weighted_by_truth or self.is_proportion(spec))

    @abstractmethod
    def stored_rows(self, run: StoredRun) -> Relation:
        """One row per example: its `position`, `example_id`, `slices`, the extras, and the task's own columns."""

    @abstractmethod
    def outcomes(self, cells: Relation, keep: Sequence[str]) -> Select:
        """The columns `keep`, with `code`, `tp`, `fp` and `fn` for each class that an example counts towards."""

    @abstractmethod
    def quality(self, rows: Relation) -> Expr:
        """How well an example went, from 0 for wrong. It is fixed where this rises and broken where it falls."""

    @abstractmethod
    def readable(self, rows: Relation, run_id: int) -> Select:
        """The rows with `truth_text`, `prediction_text`, and for each a key that is equal for equal ones."""

    @abstractmethod
    def holds(self, rows: Relation, code: Expr) -> Expr:
        """Whether an example truly has a class."""

    @abstractmethod
    def true_classes(self, rows: Relation) -> Expr:
        """The codes of the classes that an example truly has, each once."""

    def predicted_classes(self, rows: Relation) -> Expr:
        """The codes of the classes that an example was given, each once. Null where it is unanswered."""
        raise NotImplementedError

    def with_truth(self, rows: Relation, codes: Expr) -> Mapping[str, Expr]:
        """For estimates, the `outcome_columns` as they would be if an example truly had the classes `codes`."""
        raise NotImplementedError

    def labels_in(self, truth: str) -> Sequence[str]:
        """For estimates, the labels in a truth as a test set stores it."""
        raise NotImplementedError

    def holds_any(self, rows: Relation, codes: Sequence[int]) -> Expr:
        return f.list_has_any(self.true_classes(rows), integers(codes))  # type: ignore[no-any-return]

    def rescored(self, dataset: RunDataset, threshold: float) -> Select | None:
        """The rows with their outcomes decided by another threshold, or None if no threshold decides them."""
        return None

    def example(self, dataset: RunDataset, rows: Relation, picked: Sequence[int] | None = None) -> Terms:
        """What per-example metrics read. `picked` keeps only some classes' counts."""
        summary = Terms.of(rows, measure_named=partial(dataset.measure, rows))
        if not dataset.schema.score_codes or "scores" not in rows.c:
            return summary
        # Named inside the lambda, the list of codes would be built again for every score.
        pairs = f.list_zip(rows.c.scores, integers(dataset.schema.score_codes))

        def each_class(value: Callable[[Expr, Expr], Expr]) -> Expr:
            def of(pair: Expr) -> Expr:
                score, code = (f.struct_extract(pair, constant(index)) for index in (1, 2))
                return value(score, self.holds(rows, code))

            return each(pairs, of)

        return summary.given(
            chances=each_class(lambda score, happened: when(happened, score, constant(1) - score)),
            squared_error=total(each_class(lambda score, happened: f.pow(score - double(happened), constant(2)))),
            questions=len(dataset.schema.score_codes),
        )

    def scored(self, dataset: RunDataset, rows: Relation, keep: Sequence[str]) -> Select:
        """The columns `keep`, with `code`, `score` and `hit` for each scored class. Missing scores rank last."""
        codes = dataset.schema.score_codes
        code: Expr = constant(codes[0]) if len(codes) == 1 else f.unnest(integers(codes))
        score = f.list_extract(rows.c.scores, constant(1)) if len(codes) == 1 else f.unnest(rows.c.scores)
        columns = (rows.c[name] for name in dict.fromkeys([*keep, *self.outcome_columns]))
        query = sa.select(*columns, code.label("code"), score.label("score"))
        if dataset.schema.has_unjudged:
            every = query.add_columns(rows.c.scores.is_(None).label("unanswered")).subquery()
            query = sa.select(every).where(every.c.score.is_not(None) | every.c.unanswered)
        long = query.subquery()
        return sa.select(
            *(long.c[name] for name in keep),
            long.c.code,
            f.coalesce(long.c.score, double(sa.literal_column("'-infinity'"))).label("score"),
            self.holds(long, long.c.code).label("hit"),
        )

    def forecasts(self, dataset: RunDataset, rows: Relation, keep: Sequence[str]) -> Select:
        """The columns `keep`, with a stated probability as `score` and whether it came true as `hit`."""
        return self.scored(dataset, rows, keep)

    def exported(self, dataset: RunDataset, rows: Relation) -> Mapping[str, Expr]:
        """The columns that carry truth and prediction in an export. `rows` are readable ones."""
        return {"truth": rows.c.truth_text, "prediction": rows.c.prediction_text}

    def show(self, text: str, detail: str | None) -> str:
        """A truth or prediction as people read it."""
        return text

    def show_suggestion(self, truth: str, suggested: str, detail: str | None) -> str:
        """Another truth, as people read it beside the one that it would replace."""
        return self.show(suggested, detail)

    def items(self, rows: Relation, *, truth: bool) -> Expr | None:
        """The truth's or the prediction's items as a list of texts, where those are not classes."""
        return None

    def true_items(self, rows: Relation) -> Select | None:
        """The `position`, class `label` and `item` of each thing that a truth marks, where it marks several."""
        return None

    def sentence(self, rows: Relation) -> Expr | None:
        """An example's own text, where the task stores one beside truth and prediction."""
        return None

    def texts(self, rows: Relation) -> list[Expr]:
        """What a search reads of an example, beside its kept columns."""
        return [] if (sentence := self.sentence(rows)) is None else [sentence]

    def show_prediction(self, text: str, detail: str | None, quality: float) -> str:
        return self.show(text, detail)

    def wrong_classes(self, rows: Relation) -> tuple[Expr, Expr]:
        """The codes of an example's false negatives and of its false positives, each as often as it occurs."""
        if not self.has_confusion:
            return rows.c.misses, rows.c.extras
        is_wrong = rows.c.truth.is_distinct_from(rows.c.prediction)
        misses, extras = (
            when(is_wrong & side.is_not(None), f.list_value(side), integers(()))
            for side in (rows.c.truth, rows.c.prediction)
        )
        return misses, extras

    def mistakes(self, rows: Relation) -> Select | None:
        """Each mistake with its `position`, `w` and `kind`, where a task tells kinds apart.

        It is of the class `type` on the `side` truth or prediction. `other` is the class that it was taken for, if
        any, and `counts` is false where another row counts the same mistake.
        """
        return None

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked | None:
        """An example's true and predicted text with its `mistakes` marked, where the text is stored."""
        return None

    def pieces(
        self, truth: str | None, prediction: str | None, detail: str | None, mistakes: Sequence[Any] = ()
    ) -> tuple[tuple[Piece, ...], tuple[Piece, ...] | None]:
        """A truth and a prediction as a page draws them. No truth has no pieces, and no answer is None."""
        if truth is None:
            return (), None if prediction is None else self.alone(prediction, detail)
        marked = self.mark(SimpleNamespace(truth=truth, prediction=prediction, detail=detail), mistakes)
        true, given = marked or ((Piece(self.show(text, detail)),) for text in (truth, prediction or truth))
        return true, None if prediction is None else given

    def alone(self, answer: str, detail: str | None) -> tuple[Piece, ...]:
        """A truth or a prediction that is set against nothing, so that no part of it is a mistake."""
        return self.pieces(answer, answer, detail)[0]

    def words(self, detail: str | None) -> tuple[Sequence[str], str] | None:
        """For spans: the tokens or characters that they count in, and what stands between those."""
        return None

    def end_shift(self, detail: str | None) -> int:
        """For spans: what must be added to their stored ends to make them exclusive."""
        return 0

    def unlabelled(self, prediction: str) -> str:
        """The text that a reviewer starts from where there is no truth. It must not give `prediction` away."""
        return ""

    def as_columns(self, truth: str, detail: str | None, scheme: str | None) -> Mapping[str, str | None]:
        """A truth that a reviewer gave, as the columns of a file that `truth` reads."""
        return {"truth": truth}


class ItemTask(Task):
    """A task whose example holds several items, each a hit, an extra or a miss."""

    outcome_columns = ("hits", "extras", "misses")

    def stored_rows(self, run: StoredRun) -> Relation:
        return tables.rows_of(tables.item_examples, run.id)

    def outcomes(self, cells: Relation, keep: Sequence[str]) -> Select:
        def side(items: str, count: str) -> Select:
            marks = (constant(int(name == count)).label(name) for name in ("tp", "fp", "fn"))
            return sa.select(*(cells.c[name] for name in keep), f.unnest(cells.c[items]).label("code"), *marks)

        return sa.select(sa.union_all(side("hits", "tp"), side("extras", "fp"), side("misses", "fn")).subquery())

    def holds(self, rows: Relation, code: Expr) -> Expr:
        return sa.or_(f.list_contains(rows.c.hits, code), f.list_contains(rows.c.misses, code))

    def true_classes(self, rows: Relation) -> Expr:
        return f.list_distinct(f.list_concat(rows.c.hits, rows.c.misses))  # type: ignore[no-any-return]

    def predicted_classes(self, rows: Relation) -> Expr:
        return when(
            rows.c.prediction.is_not(None), f.list_sort(f.list_distinct(f.list_concat(rows.c.hits, rows.c.extras)))
        )

    def quality(self, rows: Relation) -> Expr:
        return double((f.len(rows.c.extras) + f.len(rows.c.misses) == constant(0)) & rows.c.prediction.is_not(None))

    def readable(self, rows: Relation, run_id: int) -> Select:
        sides = ("truth", "prediction")
        return sa.select(*rows.c, *(rows.c[side].label(f"{side}_{form}") for side in sides for form in ("text", "key")))

    def example(self, dataset: RunDataset, rows: Relation, picked: Sequence[int] | None = None) -> Terms:
        def count(items: Expr) -> Expr:
            return double(f.len(items if picked is None else f.list_intersect(items, integers(picked))))

        tp, fp, fn = (count(rows.c[name]) for name in self.outcome_columns)
        classes = constant(len(dataset.classes if picked is None else picked))
        tn = classes - tp - fp - fn if Capability.NEGATIVES in dataset.capabilities else double(sa.null())
        return super().example(dataset, rows).given(tp=tp, fp=fp, fn=fn, tn=tn)


def match_items(truths: Relation, predictions: Relation) -> Select:
    """`hits`, `extras` and `misses` for each `position`, from distinct items that match when all else is equal."""
    names = [column.name for column in truths.c]
    both = sa.union_all(
        sa.select(*truths.c, constant(1).label("side")),
        sa.select(*(predictions.c[name] for name in names), constant(2).label("side")),
    ).subquery()
    keys = [both.c[name] for name in names]
    items = sa.select(*keys, f.bit_or(both.c.side).label("sides")).group_by(*keys).subquery()
    lists = (
        f.list_sort(f.list(items.c.code).filter(items.c.sides == constant(sides))).label(name)
        for name, sides in (("hits", 3), ("extras", 2), ("misses", 1))
    )
    return sa.select(items.c.position, *lists).group_by(items.c.position)
