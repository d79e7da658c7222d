"""How many flipped labels `suspects` and cleanlab each have among their first hundred.

python -m benchmarks.suspects [--trials 10] [FILE:TRUTH:COLUMN,COLUMN...]...

The built-in case is scikit-learn's handwritten digits (Alpaydin and Kaynak, UCI), with probabilities from five-fold
cross-validation on the flipped labels. A FILE brings a model's own out-of-sample probabilities, in a column
for each class.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
from cleanlab.filter import find_label_issues
from sklearn.datasets import load_digits
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import cross_val_predict

from evalstore import Store

FIRST = 100
FLIPPED = 0.05
ORDERS = ("self_confidence", "normalized_margin")


def _digits():
    images, truth = load_digits(return_X_y=True)
    model = LogisticRegression(max_iter=300)
    return "digits", truth, lambda given: cross_val_predict(model, images / 16, given, method="predict_proba")


def _file(description):
    path, truth, classes = description.rsplit(":", 2)
    frame, classes = pd.read_csv(path), classes.split(",")
    return Path(path).stem, frame[truth].map(classes.index).to_numpy(), lambda given: frame[classes].to_numpy()


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("files", nargs="*")
    parser.add_argument("--trials", type=int, default=10)
    options = parser.parse_args()
    for name, truth, predict in [_digits(), *map(_file, options.files)]:
        rng, classes, found = np.random.default_rng(0), truth.max() + 1, []
        with tempfile.TemporaryDirectory() as folder:
            store = Store(Path(folder, "store.duckdb"))
            for trial in range(options.trials):
                flipped = rng.permutation(len(truth)) < FLIPPED * len(truth)
                given = np.where(flipped, (truth + rng.integers(1, classes, len(truth))) % classes, truth)
                chances = predict(given)
                frame = pd.DataFrame(chances).add_prefix("p_").assign(id=range(len(truth)), truth=given)
                run = store.ingest(frame, score="p_*", name=f"run{trial}")
                ours = [int(it.id) for it in store.suspects(run, limit=FIRST).suspects]
                theirs = [find_label_issues(given, chances, return_indices_ranked_by=it, n_jobs=1) for it in ORDERS]
                found.append([flipped[ranked[:FIRST]].sum() for ranked in (ours, *theirs)])
        ours, *theirs = np.mean(found, axis=0)
        peers = ", ".join(
            f"{count:.1f} by {order} ({ours / count:.2f} times)" for order, count in zip(ORDERS, theirs, strict=True)
        )
        print(
            f"{name}, {flipped.sum()} of {len(truth):,} flipped, {options.trials} trials: {ours:.1f}; cleanlab {peers}"
        )


if __name__ == "__main__":
    main()
