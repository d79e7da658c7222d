"""The scripts that people write instead, each a whole command that prints JSON: `python peers.py NAME FILE...`."""

import json
import sys
import time


def _frame(path):
    import pandas

    return pandas.read_csv(path, usecols=["truth", "prediction"])


def _codes(*columns):
    import pandas

    codes, _ = pandas.factorize(pandas.concat(columns, ignore_index=True))
    return codes.reshape(len(columns), -1)


def pycm(path):
    from pycm import ConfusionMatrix

    frame = _frame(path)
    return ConfusionMatrix(frame.truth.tolist(), frame.prediction.tolist()).F1_Macro


def scikit_learn(path):
    from sklearn.metrics import classification_report

    frame = _frame(path)
    return classification_report(*_codes(frame.truth, frame.prediction), output_dict=True)["macro avg"]["f1-score"]


def bare_scan(path):
    import duckdb

    duckdb.sql("SET enable_progress_bar = false")
    cells = duckdb.sql(f"SELECT truth, prediction, count(*) FROM read_csv('{path}') GROUP BY ALL").fetchall()
    hits = {truth: n for truth, predicted, n in cells if truth == predicted}
    scores = [2 * hit / sum(n * ((t == label) + (p == label)) for t, p, n in cells) for label, hit in hits.items()]
    return sum(scores) / len(scores)


def bootstrap_loop(first, second, resamples):
    """The difference, and the seconds that a resample takes."""
    import numpy
    from sklearn.metrics import f1_score

    one, two = _frame(first), _frame(second)
    truth, a, b = _codes(one.truth, one.prediction, two.prediction)

    def difference(rows):
        return f1_score(truth[rows], b[rows], average="macro") - f1_score(truth[rows], a[rows], average="macro")

    rng, start = numpy.random.default_rng(0), time.perf_counter()
    for _ in range(int(resamples)):
        difference(rng.integers(0, len(truth), len(truth)))
    seconds = (time.perf_counter() - start) / int(resamples)
    return difference(slice(None)), seconds


def seqeval(path):
    from seqeval.metrics import classification_report

    with open(path) as file:  # noqa: PTH123
        sentences = [[line.split() for line in block.splitlines()] for block in file.read().strip().split("\n\n")]
    sides = ([[cells[column] for cells in sentence] for sentence in sentences] for column in (1, 2))
    return classification_report(*sides, output_dict=True)["micro avg"]["f1-score"]


def evidently(reference, current, output):
    from evidently import DataDefinition, Dataset, MulticlassClassification, Report
    from evidently.presets import ClassificationPreset

    roles = DataDefinition(classification=[MulticlassClassification(target="truth", prediction_labels="prediction")])
    result = Report([ClassificationPreset()]).run(
        *(Dataset.from_pandas(_frame(path), roles) for path in (current, reference))
    )
    result.save_html(output)
    return next(found["value"] for found in result.dict()["metrics"] if found["metric_name"].startswith("F1Score"))


def ranx(run, judgements):
    import ranx

    return ranx.evaluate(ranx.Qrels.from_file(judgements), ranx.Run.from_file(run), ["map", "mrr", "ndcg@10"])["map"]


def from_frame(path, store):
    """evalstore itself, on a frame that is in memory already: the metric, and the seconds from import to answer."""
    import pandas

    frame, start = pandas.read_parquet(path), time.perf_counter()
    from evalstore import Store

    runs = Store(store)
    return runs.metrics(runs.ingest(frame, name="run", slice="region")).metrics.macro_f1, time.perf_counter() - start


if __name__ == "__main__":
    print(json.dumps(globals()[sys.argv[1]](*sys.argv[2:])))
