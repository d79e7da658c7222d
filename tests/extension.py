"""A program that adds metrics and a task to evalstore, uses them, and prints what it saw as JSON."""

import json
from pathlib import Path

from evalstore import Store
from evalstore.db.catalog import Class
from evalstore.db.sql import constant, divide, double, f
from evalstore.metrics.registry import Capability, Kind, Metric, register_metric
from evalstore.readers import roles
from evalstore.readers.labels import Labels
from evalstore.readers.staging import Input, MatchRules
from evalstore.tasks import register_task
from evalstore.tasks.base import ItemTask, match_items
from evalstore.tasks.rows import Sides, item_rows


class Spelling(ItemTask):
    """A word for each example, whose items are its letters at their places."""

    name = "spelling"
    unit = "word"
    capabilities = frozenset({Capability.CLASSES, "letters"})
    default_metric = "letters_found"
    headline = ("letters_found", "micro_f1")
    counts_once = False
    RULES = MatchRules(unit)

    @property
    def layout(self):
        return self

    def read(self, job):
        truth, prediction = roles.truth_and_prediction(job.run, None, job.options)
        words = Input(job.run, {"truth": truth.text, "prediction": prediction.text})
        return Sides(words, None, self.RULES)

    def to_rows(self, job, sides, aligned):
        rows = aligned.rows

        def letters(word):
            split = f.string_split(word, "")
            item = f.unnest(split).label("letter"), f.generate_subscripts(split, constant(1)).label("index")
            return rows.select().with_only_columns(rows.c.position, *item, constant(0).label("code")).subquery()

        matched = match_items(letters(rows.c.truth), letters(rows.c.prediction)).subquery()
        columns = {name: matched.c[name] for name in self.outcome_columns}
        columns |= {name: rows.c[name] for name in ("truth", "prediction")}
        labels = Labels([Class(0, "letter", "letter", False, False)], {}, ())
        return item_rows(job.session, aligned, labels, [matched], columns)


def use(store, metric, truth, predictions, **options):
    runs = [
        store.ingest(
            truth=truth, prediction=prediction, name=metric, experiment=metric, at=f"2026-01-0{day}", **options
        )
        for day, prediction in enumerate(predictions, 1)
    ]
    (compared,) = store.compare(*runs, metric=metric).comparisons
    store.report(*runs, metric=metric, output="report.html")
    points = store.history(experiment=metric, metric=metric).series[0].points
    return {
        "metrics": store.metrics(runs[1]).metrics[metric],
        "view": store.sql(f"select {metric} from run_metrics where run_id = {runs[1].id}")[0][metric],
        "compare": [compared.delta, compared.verdict],
        "check": store.check(runs[1], baseline=runs[0], metric=metric).passed,
        "history": [[point.value, point.low, point.high] for point in points],
        "report": Path("report.html").read_text(encoding="utf-8"),
    }


def main():
    store = Store("store.duckdb")
    old = store.ingest(truth=[0, 1], score=[0.45, 0.9], name="old")

    def fowlkes(s):
        return divide(s.tp, f.sqrt((s.tp + s.fp) * (s.tp + s.fn)))

    def hesitant(s):
        return double(f.list_min(s.chances).between(constant(0.4), constant(0.6)))

    def found(s):
        return divide(s.tp, s.tp + s.fn)

    register_metric(Metric("fowlkes", Kind.CLASS, fowlkes, "√(P · R)", "A mean.", written="Fowlkes-Mallows index"))
    register_metric(Metric("hesitant", Kind.EXAMPLE, hesitant, "near 1/2", "Toss-ups.", (Capability.PROBABILITIES,)))
    register_metric(
        Metric(
            "letters_found",
            Kind.EXAMPLE,
            found,
            "TP / (TP + FN)",
            "Of a word.",
            ("letters",),
            written="share of letters found",
        )
    )
    register_task(Spelling())
    seen = {
        "old_run": store.metrics(old).metrics.hesitant,
        "macro_fowlkes": use(store, "macro_fowlkes", list("ab" * 20), [list("ab" * 20), list("abba" * 10)]),
        "letters_found": use(
            store, "letters_found", ["abc"] * 40, [["abc"] * 40, ["abc", "abx"] * 20], task="spelling"
        ),
    }
    print(json.dumps(seen))


if __name__ == "__main__":
    main()
