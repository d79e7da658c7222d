"""Every metric, defined once, as a SQL expression over one kind of summary."""

import math
import sys
from collections.abc import Callable
from dataclasses import dataclass
from enum import Enum, StrEnum
from types import SimpleNamespace
from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Expr, Relation, constant, divide, double, each, f, only, remainder, total, when
from evalstore.text.flags import flag


class Kind(Enum):
    """Which summary a metric reads, and so which columns its expression may use."""

    CLASS = "one class's tp, fp, fn and tn"
    RUN = "the same, aggregated over all classes"
    EXAMPLE = "one example, as its task summarises it; the metric is the weighted mean"
    CURVE = "one class's score groups, best first: pos and neg in the group, tp and fp down to it"
    BINS = "calibration bins: weight, hits and summed confidence"
    MOMENTS = "sums over the examples of 1, truth and prediction as numbers, and their products: w, t, p, tt, pp, tp"
    QUANTILE = "a measure's distinct values, lowest first: value, weight, the weight `upto` it, `total` and `unit`"


class Capability(StrEnum):
    """Something that a run has, and that a metric may need. The values are stored with the run."""

    CLASSES = "classes"
    NEGATIVES = "negatives"
    ONE_LABEL = "one_label"
    LABEL_SETS = "label_sets"
    EXAMPLE_COUNTS = "example_counts"
    TAGS = "tags"
    RANKS = "ranks"
    SCORES = "scores"
    CLASS_SCORES = "class_scores"
    PROBABILITIES = "probabilities"
    CONFIDENCE = "confidence"
    BACKGROUND = "background"


# Either of these gives a run the four counts. A ranking has them for each query.
HAS_COUNTS = (Capability.CLASSES, Capability.RANKS)

WHAT_IT_TAKES: dict[str, str] = {
    Capability.CLASSES: "classes, which rankings and runs marked only right or wrong don't have",
    Capability.NEGATIVES: "true negatives, which spans, words and rankings don't have",
    Capability.ONE_LABEL: "a single-label run",
    Capability.LABEL_SETS: "a multi-label run",
    Capability.EXAMPLE_COUNTS: "a multi-label or ranking run",
    Capability.TAGS: "spans given as tags",
    Capability.RANKS: "a ranking run",
    Capability.SCORES: f"scores (ingest with {flag('--score')})",
    Capability.CLASS_SCORES: f"a score for every class (ingest with several {flag('--score')})",
    Capability.PROBABILITIES: f"scores that are probabilities (ingest with {flag('--score')})",
    Capability.CONFIDENCE: f"probabilities (ingest with {flag('--score')} or {flag('--confidence')})",
}


class Terms(SimpleNamespace):
    """The columns of a summary by name, with the parameters `beta` and `k` where a metric takes one."""

    @classmethod
    def of(cls, relation: Relation, **more: Any) -> "Terms":
        return cls(**(dict(relation.c.items()) | more))

    def given(self, **more: Any) -> "Terms":
        return Terms(**(vars(self) | more))


Formula = Callable[[Terms], Any]


@dataclass(frozen=True)
class Metric:
    name: str
    kind: Kind
    expression: Formula
    formula: str
    meaning: str
    # A task from outside the package may give its runs capabilities of its own, as plain text.
    needs: tuple[str, ...] = ()
    higher_is_better: bool = True
    low: float = 0.0
    high: float = 1.0
    # For a plain proportion, its denominator. Those get Wilson's interval and exact tests.
    trials: Formula | None = None
    # For a per-example metric, how much each example counts beyond its weight.
    size: Formula | None = None
    # For a per-example metric, its value from the summed values and the summed sizes.
    combine: Callable[[Any, Any], Any] = divide
    # For a per-example metric, whether it reads only truth and prediction, so that a confusion matrix gives it.
    reads_outcomes: bool = False
    # The name as a sentence has it, where that is not the name with spaces for underscores.
    written: str = ""
    # Whether the truth alone decides `trials`, so that two runs on one test set have the same ones.
    shares_trials: bool = False
    # Whether `trials` are a class's true examples or its predicted ones, and not both or the rest.
    one_sided: bool = False
    # Whether the expression reads `beta`, and otherwise the metric that replaces this one when a beta is given.
    takes_beta: bool = False
    with_beta: str | None = None
    # Whether it is one of the few that every table of classes shows.
    usual: bool = False
    # Whether every run that has it shows it, after its task's own headline.
    headline: bool = False
    # What leaves a class with no value, for the note that names such classes.
    undefined_when: str | None = None
    # For a metric of the whole run: the per-class metric that best explains a change, and the one it is the mean of.
    explained_by: str = "f1"
    mean_of: str | None = None
    # Whether DeLong's variance is this metric's.
    has_delong: bool = False
    # Whether the expression reads a `measure`, as in `mean[cost]`, or each outcome's `cost` from a table of costs.
    takes_measure: bool = False
    takes_costs: bool = False
    # For a quantile, the share of the values that lie under it.
    level: float | None = None
    # Whether it is worked out only where it is named, and so is not in the SQL views.
    on_request: bool = False
    # A `_tally` of the examples that make the value less than it seems.
    caveat: "Metric | None" = None
    # Whether each example counts by its weight. A tally's don't.
    weighted: bool = True

    @property
    def title(self) -> str:
        return self.written or self.name.replace("_", " ")

    @property
    def takes_k(self) -> bool:
        return self.name.endswith("_K")

    @property
    def grows_with_size(self) -> bool:
        """Whether it is a sum over the examples, and not a mean."""
        return self.combine is not divide

    @property
    def bounded(self) -> bool:
        return math.isfinite(self.high - self.low)

    @property
    def span(self) -> float:
        """How far examples that were not seen might lie from those that were. A measure has no scale to say."""
        return self.high - self.low if self.bounded else 1.0 if math.isfinite(self.low) else 0.0


def _ratio(name: str, top: str, other: str, meaning: str, **traits: Any) -> Metric:
    """One of the eight basic ratios, `top / (top + other)`."""

    def trials(s: Terms) -> Any:
        return getattr(s, top) + getattr(s, other)

    return Metric(
        name,
        Kind.CLASS,
        lambda s: divide(getattr(s, top), trials(s)),
        f"{top} / ({top} + {other})".upper(),
        meaning,
        needs=_NEGATIVES if "tn" in (top, other) else (),
        higher_is_better=top in ("tp", "tn"),
        trials=trials,
        shares_trials={top, other} == {"tp", "fn"},
        one_sided="tn" not in (top, other),
        **traits,
    )


def _f_score(s: Terms, beta: float) -> Expr:
    # From counts, so that a wholly missed class scores 0 although its precision is undefined.
    square = float(beta) ** 2
    return divide(constant(1 + square) * s.tp, constant(1 + square) * s.tp + constant(square) * s.fn + s.fp)


def _covariance(s: Terms) -> Any:
    return s.tp * s.tn - s.fp * s.fn


def _run_mcc(s: Terms) -> Any:
    # Each factor is a sum of products with no subtraction, so it is exactly 0 for a constant predictor.
    examples, answered = f.sum(s.tp + s.fn), f.sum(s.tp + s.fp)
    predicted = f.sum((s.tp + s.fp) * (s.tn + s.fn)) + remainder(examples, answered) * answered
    true = f.sum((s.tp + s.fn) * (s.tn + s.fp))
    return f.coalesce(divide(f.sum(_covariance(s)), f.sqrt(predicted) * f.sqrt(true)), constant(0.0))


def _top(s: Terms) -> Expr:
    return only(s.ranks, lambda rank: rank <= constant(s.k))


def _found(s: Terms) -> Any:
    return f.len(_top(s))


def _or_zero(value: Expr) -> Any:
    """As in trec_eval, a judged query with nothing relevant scores 0."""
    return f.coalesce(value, constant(0.0))


def _average_precision(s: Terms, ranks: Expr, most: Expr | None = None) -> Any:
    relevant = f.len(s.ideal) if most is None else f.least(f.len(s.ideal), most)
    return _or_zero(divide(total(each(ranks, lambda rank, found: divide(found, rank))), relevant))


def _reciprocal_rank(ranks: Expr) -> Any:
    return _or_zero(divide(constant(1), f.list_min(ranks)))


def _ndcg(s: Terms) -> Any:
    def discounted(gain: Any, rank: Any) -> Expr:
        return when(rank <= constant(s.k), divide(gain, f.log2(rank + constant(1))))

    ranks, gains, ideal = getattr(s, "graded", (s.ranks, s.gains, s.ideal))
    gained = each(ranks, lambda rank, index: discounted(f.list_extract(gains, index), rank))
    return _or_zero(divide(total(gained), total(each(ideal, discounted))))


def _quadratic_kappa(s: Terms) -> Any:
    """One minus the mean squared distance, over what that would be if truth and prediction were unrelated."""
    by_chance = s.w * (s.tt + s.pp) - constant(2) * s.t * s.p
    return when(
        by_chance > constant(1e-12) * s.w * (s.tt + s.pp), divide(constant(2) * (s.w * s.tp - s.t * s.p), by_chance)
    )


# As scikit-learn clips float64 probabilities, so that one confident mistake costs 36 and not infinity.
_CLIP = sys.float_info.epsilon


def _log_loss(s: Terms) -> Any:
    least, most = constant(_CLIP), constant(1 - _CLIP)
    return f.list_avg(each(s.chances, lambda chance: -f.ln(f.least(f.greatest(chance, least), most))))


def _place(s: Terms) -> Any:
    """The true class's place among the scores, from 1. As in scikit-learn, the later of two tied classes leads."""
    return s.outscored + s.tied_later + constant(1)


def _summed(values: Any, sizes: Any) -> Any:
    return when(sizes > constant(0), values)


def _tally(code: str, condition: Formula, sentence: str) -> Metric:
    """Counts examples for a note. `sentence` may name the `{examples}` counted, the `{metric}` and the `{measure}`."""

    def counted(s: Terms) -> Expr:
        return double(f.coalesce(condition(s), sa.false()))

    return Metric(code, Kind.EXAMPLE, counted, "", sentence, combine=_summed, weighted=False)


_CLIPPED = _tally(
    "clipped_probabilities",
    lambda s: f.list_min(s.chances) < constant(_CLIP),
    f"In {{examples}} the truth has a probability under {_CLIP:.2g}, which log_loss clips to that, for a loss of "
    f"{-math.log(_CLIP):.2f}. The value depends on this clip, and other tools may use another.",
)
_TIED = _tally(
    "tied_scores",
    lambda s: (s.outscored < constant(s.k)) & (s.outscored + s.tied > constant(s.k)),
    "In {examples} a tie between scores decides {metric}. As in scikit-learn, the later class wins a tie.",
)
_UNMEASURED = _tally(
    "missing_measure",
    lambda s: s.measure.is_(None),
    "There is no {measure} for {examples}. Its mean, total and percentiles are those of the rest.",
)


def _of_measure(name: str, kind: Kind, expression: Formula, formula: str, meaning: str, **traits: Any) -> Metric:
    traits |= {"takes_measure": True, "caveat": _UNMEASURED}
    return Metric(name, kind, expression, formula, meaning, (), False, -math.inf, math.inf, **traits)


def _percentile(percent: int, meaning: str, **traits: Any) -> Metric:
    def value(s: Terms) -> Expr:
        # Lay the examples end to end, each as long as its weight. The mean value under a window one example long
        # is NumPy's linear interpolation, and needs no second rule for weights or ties.
        start = constant(percent / 100) * (s.total - s.unit)
        overlap = f.greatest(f.least(s.upto, start + s.unit) - f.greatest(s.upto - s.weight, start), constant(0))
        return divide(f.sum(s.value * overlap), f.sum(overlap))

    formula = f"{percent}th percentile, interpolated"
    return _of_measure(f"p{percent}", Kind.QUANTILE, value, formula, meaning, level=percent / 100, **traits)


_NEGATIVES = (Capability.NEGATIVES,)
_ONE_LABEL = (Capability.ONE_LABEL,)
_ONE_CLASS = (Capability.ONE_LABEL, Capability.CLASSES)
_RANKS = (Capability.RANKS,)

# fmt: off
BUILT_IN = [
    _ratio("precision", "tp", "fp", "Of what was predicted as the class, the share that truly is.",
           usual=True, undefined_when="never predicted"),
    _ratio("recall", "tp", "fn", "Of what truly is the class, the share that was found.",
           usual=True, undefined_when="not in the truth"),
    Metric("f1", Kind.CLASS, lambda s: _f_score(s, 1), "2·TP / (2·TP + FN + FP)",
           "The harmonic mean of precision and recall.", written="F1", usual=True, with_beta="fbeta"),
    Metric("f2", Kind.CLASS, lambda s: _f_score(s, 2), "5·TP / (5·TP + 4·FN + FP)",
           "F-beta with recall twice as important as precision.", written="F2"),
    Metric("f0_5", Kind.CLASS, lambda s: _f_score(s, 0.5), "1.25·TP / (1.25·TP + 0.25·FN + FP)",
           "F-beta with precision twice as important as recall.", written="F0.5"),
    Metric("fbeta", Kind.CLASS, lambda s: _f_score(s, s.beta), "(1 + β²)·TP / ((1 + β²)·TP + β²·FN + FP)",
           "Precision and recall in one number, with recall β times as important.", written="F-beta", takes_beta=True),
    _ratio("specificity", "tn", "fp", "Of what is not the class, the share that was left out."),
    _ratio("npv", "tn", "fn", "Negative predictive value: of what was left out, the share that is not the class.",
           written="negative predictive value"),
    _ratio("fpr", "fp", "tn", "False positive rate: of what is not the class, the share predicted as it.",
           written="false positive rate"),
    _ratio("fnr", "fn", "tp", "False negative rate: of what truly is the class, the share that was missed.",
           written="false negative rate"),
    _ratio("fdr", "fp", "tp", "False discovery rate: of what was predicted as the class, the share that is not.",
           written="false discovery rate"),
    _ratio("false_omission_rate", "fn", "tn", "Of what was left out, the share that truly is the class."),
    Metric("jaccard", Kind.CLASS, lambda s: divide(s.tp, s.tp + s.fp + s.fn), "TP / (TP + FP + FN)",
           "The overlap of truth and prediction over their union.", trials=lambda s: s.tp + s.fp + s.fn,
           written="Jaccard index"),
    Metric("mcc", Kind.CLASS,
           lambda s: divide(_covariance(s), f.sqrt((s.tp + s.fp) * (s.tp + s.fn) * (s.tn + s.fp) * (s.tn + s.fn))),
           "(TP·TN − FP·FN) / √((TP + FP)(TP + FN)(TN + FP)(TN + FN))",
           "Matthews correlation of one class against the rest; 0 is chance.", _NEGATIVES, low=-1, written="MCC"),
    Metric("informedness", Kind.CLASS, lambda s: divide(_covariance(s), (s.tp + s.fn) * (s.tn + s.fp)),
           "recall + specificity − 1", "How much better than chance the class is found (Youden's J).",
           _NEGATIVES, low=-1),
    Metric("markedness", Kind.CLASS, lambda s: divide(_covariance(s), (s.tp + s.fp) * (s.tn + s.fn)),
           "precision + npv − 1", "How much better than chance a prediction can be trusted.", _NEGATIVES, low=-1),

    Metric("accuracy", Kind.RUN, lambda s: divide(f.sum(s.tp), f.sum(s.tp + s.fn)), "ΣTP / N",
           "The share of examples that were predicted rightly.", _ONE_LABEL, trials=lambda s: f.sum(s.tp + s.fn),
           shares_trials=True, explained_by="recall"),
    Metric("balanced_accuracy", Kind.RUN, lambda s: f.avg(PER_CLASS["recall"].expression(s)),
           "mean recall of the truth's classes", "Accuracy if every class were equally common.", _ONE_CLASS,
           explained_by="recall", mean_of="recall"),
    Metric("mcc", Kind.RUN, _run_mcc, "cov(truth, prediction) / √(var(truth)·var(prediction))",
           "Matthews correlation over all classes; 0 is chance, and so is a constant predictor.", _ONE_CLASS, low=-1,
           written="MCC"),
    Metric("kappa", Kind.RUN, lambda s: divide(f.sum(_covariance(s)), f.sum((s.tp + s.fn) * (s.tn + s.fn))),
           "(accuracy − chance) / (1 − chance)", "Cohen's kappa: agreement with the truth beyond chance.",
           _ONE_CLASS, low=-1, written="Cohen's kappa"),
    Metric("majority_accuracy", Kind.RUN, lambda s: divide(f.max(s.tp + s.fn), f.sum(s.tp + s.fn)),
           "largest support / N", "The accuracy of always guessing the largest class.", _ONE_CLASS,
           trials=lambda s: f.sum(s.tp + s.fn)),
    Metric("hamming_loss", Kind.RUN,
           lambda s: divide(f.sum(s.fp + s.fn), f.sum(s.tp + s.fp + s.fn + s.tn).filter(s.listed)),
           "Σ(FP + FN) / (N · classes)", "The share of yes-or-no label decisions that were wrong.",
           (Capability.LABEL_SETS,), higher_is_better=False, written="Hamming loss"),

    Metric("exact_match", Kind.EXAMPLE, lambda s: double((s.fp + s.fn == constant(0)) & s.prediction.is_not(None)),
           "answered examples with no FP and no FN / N", "The share of examples whose whole label set is right.",
           (Capability.LABEL_SETS,), trials=lambda s: s.w, shares_trials=True),
    Metric("token_accuracy", Kind.EXAMPLE, lambda s: divide(s.tokens_right, s.tokens), "right tags / tokens",
           "The share of tokens with the right tag, O included.", (Capability.TAGS,), size=lambda s: s.tokens),
    Metric("precision_at_K", Kind.EXAMPLE, lambda s: divide(_found(s), constant(s.k)), "relevant in top K / K",
           "The share of the first K places that hold a relevant item.", _RANKS),
    Metric("recall_at_K", Kind.EXAMPLE, lambda s: _or_zero(divide(_found(s), f.len(s.ideal))),
           "relevant in top K / relevant", "The share of relevant items found in the first K places.", _RANKS),
    Metric("f1_at_K", Kind.EXAMPLE, lambda s: divide(constant(2) * _found(s), constant(s.k) + f.len(s.ideal)),
           "2 · relevant in top K / (K + relevant)", "The harmonic mean of precision and recall at K.", _RANKS,
           written="F1 at K"),
    Metric("ndcg_at_K", Kind.EXAMPLE, _ndcg, "Σ grade / log₂(rank + 1), over that of the best order",
           "Graded relevance in the first K places, with early places counting more.", _RANKS, written="nDCG at K"),
    Metric("map", Kind.EXAMPLE, lambda s: _average_precision(s, s.ranks),
           "Σ precision at each relevant item found / relevant", "Mean average precision over queries.", _RANKS,
           written="MAP"),
    Metric("mrr", Kind.EXAMPLE, lambda s: _reciprocal_rank(s.ranks),
           "1 / rank of the first relevant item", "Mean reciprocal rank over queries.", _RANKS, written="MRR"),

    Metric("roc_auc", Kind.CURVE,
           lambda s: divide(f.sum(s.neg * (s.tp - s.pos * constant(0.5))), f.sum(s.pos) * f.sum(s.neg)),
           "P(positive outscores negative), ties half", "The area under the ROC curve; 0.5 is chance.",
           (Capability.SCORES,), written="ROC AUC", headline=True, has_delong=True,
           undefined_when="with no positive or no negative"),
    Metric("average_precision", Kind.CURVE,
           lambda s: divide(f.sum(s.pos * PER_CLASS["precision"].expression(s)), f.sum(s.pos)),
           "Σ (step in recall) · precision", "The area under the precision-recall curve, taken stepwise.",
           (Capability.SCORES,), headline=True),
    Metric("log_loss", Kind.EXAMPLE, _log_loss, f"mean of −ln(probability given to the truth, at least {_CLIP:.2g})",
           "How surprised the model is by the truth.", (Capability.PROBABILITIES,), higher_is_better=False,
           high=math.inf, headline=True, caveat=_CLIPPED),
    Metric("brier", Kind.EXAMPLE,
           lambda s: divide(s.squared_error, constant(s.questions)),
           "mean of (probability − outcome)²",
           "The squared error of the probabilities; summed over classes where there are over two.",
           (Capability.PROBABILITIES,), higher_is_better=False, high=2, written="Brier score"),
    Metric("ece", Kind.BINS, lambda s: divide(f.sum(f.abs(s.hits - s.confidence)), f.sum(s.weight)),
           "Σ over ten bins of share · |hit rate − confidence|",
           "Expected calibration error: how far stated confidence is from how often it comes true.",
           (Capability.CONFIDENCE,), higher_is_better=False, written="calibration error", headline=True),

    # The first release ends here. New metrics go below, so that the views' older columns keep their places.
    Metric("unanswered_rate", Kind.EXAMPLE, lambda s: double(s.prediction.is_(None)), "unanswered examples / N",
           "The share of examples that have no prediction.", higher_is_better=False, trials=lambda s: s.w,
           shares_trials=True, reads_outcomes=True, explained_by="recall"),
    Metric("accuracy_at_K", Kind.EXAMPLE, lambda s: double(f.coalesce(_place(s) <= constant(s.k), sa.false())),
           "examples with the truth among the K highest scores / N", "Top-K accuracy, from a score for each class.",
           (*_ONE_CLASS, Capability.CLASS_SCORES), trials=lambda s: s.w, shares_trials=True,
           written="top-K accuracy", explained_by="recall", on_request=True, caveat=_TIED),
    Metric("expected_cost", Kind.EXAMPLE, lambda s: s.cost, "mean of cost(truth, prediction)",
           "What an example costs on average, by the table that --costs names.", _ONE_CLASS, higher_is_better=False,
           low=-math.inf, high=math.inf, reads_outcomes=True, takes_costs=True, on_request=True,
           explained_by="recall"),
    Metric("map_at_K", Kind.EXAMPLE, lambda s: _average_precision(s, _top(s)),
           "Σ precision at each relevant item in top K / relevant",
           "Mean average precision of the first K places, as BEIR reports it.", _RANKS, written="MAP at K"),
    Metric("mrr_at_K", Kind.EXAMPLE, lambda s: _reciprocal_rank(_top(s)),
           "1 / rank of the first relevant item, or 0 past K",
           "Mean reciprocal rank in the first K places, as MS MARCO reports it.", _RANKS, written="MRR at K"),

    _of_measure("mean", Kind.EXAMPLE, lambda s: s.measure, "Σ value / N", "The mean of a measure.", headline=True),
    _of_measure("total", Kind.EXAMPLE, lambda s: s.measure, "Σ value", "The sum of a measure over the examples.",
                combine=_summed),
    _percentile(50, "The median of a measure.", written="median"),
    _percentile(95, "The value of a measure that 19 examples in 20 stay under.", written="95th percentile"),
    Metric("prevalence", Kind.CLASS, lambda s: divide(s.tp + s.fn, s.tp + s.fp + s.fn + s.tn), "(TP + FN) / N",
           "The share of examples that truly are the class, whatever was predicted.", _NEGATIVES,
           trials=lambda s: s.tp + s.fp + s.fn + s.tn),
    Metric("quadratic_kappa", Kind.MOMENTS, _quadratic_kappa, "1 − mean (truth − prediction)² / the same by chance",
           "Cohen's kappa for labels that are numbers, where a mistake counts by its squared size.", _ONE_CLASS,
           low=-1),
    Metric("hit_rate_at_K", Kind.EXAMPLE, lambda s: double(_found(s) > constant(0)),
           "queries with a relevant item in top K / queries", "The share of queries with a hit in K places.",
           _RANKS, trials=lambda s: s.w, shares_trials=True),
    Metric("capped_map_at_K", Kind.EXAMPLE, lambda s: _average_precision(s, _top(s), constant(s.k)),
           "Σ precision at each relevant item in top K / min(K, relevant)",
           "MAP at K as recommenders and Kaggle report it, which a perfect list of K brings to 1.", _RANKS,
           written="capped MAP at K"),
]
# fmt: on

# How many of the metrics the first release had. New ones are added after them.
FIRST_RELEASE = 35

METRICS: list[Metric] = []
PER_CLASS: dict[str, Metric] = {}
WHOLE_RUN: dict[str, Metric] = {}
OF_MEASURE: dict[str, Metric] = {}
# The names of the per-class metrics that are read from scores.
CURVES: list[str] = []


def register_metric(metric: Metric) -> Metric:
    """Make a metric known to every command, for the runs that are already stored too."""
    known = PER_CLASS if metric.kind in (Kind.CLASS, Kind.CURVE) else OF_MEASURE if metric.takes_measure else WHOLE_RUN
    if metric.name in known:
        raise ValueError(f"There is already a metric named {metric.name!r}.")
    known[metric.name] = metric
    METRICS.append(metric)
    if metric.kind is Kind.CURVE:
        CURVES.append(metric.name)
    return metric


for _metric in BUILT_IN:
    register_metric(_metric)


def merit(metric: Metric, value: float | None) -> float:
    """Higher is better, and an undefined value is the worst. Rounded, since equal sums differ in their last bits."""
    return -math.inf if value is None else round(value if metric.higher_is_better else -value, 12)
