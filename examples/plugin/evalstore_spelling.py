"""An example plug-in, with metrics, a task and a tool's format."""

import sqlalchemy as sa

from evalstore.plugins import api
from evalstore.plugins.api import constant, divide, f

api.register_metric(
    api.Metric(
        "fowlkes",
        api.Kind.CLASS,
        lambda s: divide(s.tp, f.sqrt((s.tp + s.fp) * (s.tp + s.fn))),
        formula="TP / √((TP + FP)(TP + FN))",
        meaning="The geometric mean of precision and recall.",
        written="Fowlkes-Mallows index",
    )
)
api.register_metric(
    api.Metric(
        "hesitant",
        api.Kind.EXAMPLE,
        lambda s: api.double(f.list_min(s.chances).between(0.4, 0.6)),
        formula="examples with a probability from 0.4 to 0.6 / N",
        meaning="The share of toss-ups.",
        needs=(api.Capability.PROBABILITIES,),
        higher_is_better=False,
    )
)
api.register_metric(
    api.Metric(
        "letters_found",
        api.Kind.EXAMPLE,
        lambda s: divide(s.tp, s.tp + s.fn),
        formula="TP / (TP + FN)",
        meaning="The share of a word's letters that are in their places.",
        needs=("letters",),
        written="share of letters found",
    )
)


class Spelling(api.ItemTask):
    """A word for each example, whose items are its letters at their places. It is its own layout."""

    name = "spelling"
    unit = "word"
    capabilities = frozenset({api.Capability.CLASSES, "letters"})
    default_metric = "letters_found"
    headline = ("letters_found", "micro_f1")
    counts_once = False
    RULES = api.MatchRules(unit)

    @property
    def layout(self):
        return self

    def read(self, job):
        truth, prediction = api.truth_and_prediction(job.run, job.truths, job.options)
        true, predicted = {"truth": truth.text}, {"prediction": prediction.text}
        if job.truths is None:
            return api.FoundColumns(api.Input(job.run, true | predicted), None, self.RULES)
        return api.FoundColumns(api.Input(job.run, predicted), api.Input(job.truths, true), self.RULES)

    def to_rows(self, job, found, aligned):
        rows = aligned.rows

        def letters(word):
            split = f.string_split(word, "")
            item = f.unnest(split).label("letter"), f.generate_subscripts(split, 1).label("index")
            return sa.select(rows.c.position, *item, constant(0).label("code")).subquery()

        matched = api.match_items(letters(rows.c.truth), letters(rows.c.prediction)).subquery()
        columns = {name: matched.c[name] for name in self.outcome_columns}
        columns |= {name: rows.c[name] for name in ("truth", "prediction")}
        labels = api.Labels([api.Class(0, "letter", "letter", declared=False, positive=False)], {}, ())
        return api.item_rows(job.session, aligned, labels, [matched], columns)


class DictationLog:
    """A table with the columns `dictated` and `written`."""

    def adapt(self, table):
        if not table.has("dictated", "written"):
            return None
        return table.with_columns([api.Column("truth", table["dictated"]), api.Column("prediction", table["written"])])


api.register_task(Spelling())
api.register_format(DictationLog())
