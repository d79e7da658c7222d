"""Train five models on half of scikit-learn's digits, and write their predictions for the other half."""

from pathlib import Path

import numpy as np
from sklearn.datasets import load_digits
from sklearn.ensemble import RandomForestClassifier
from sklearn.linear_model import LogisticRegression
from sklearn.model_selection import train_test_split
from sklearn.naive_bayes import GaussianNB
from sklearn.neighbors import KNeighborsClassifier
from sklearn.tree import DecisionTreeClassifier

DARKNESS = "0123456789abcdefg"
FOLDER = Path(__file__).parents[1] / "evalstore" / "demo" / "digits"
MODELS = {
    "logistic_regression": LogisticRegression(max_iter=2000),
    "nearest_neighbours": KNeighborsClassifier(3),
    "random_forest": RandomForestClassifier(200, random_state=0),
    "naive_bayes": GaussianNB(var_smoothing=1e-3),
    "decision_tree": DecisionTreeClassifier(min_samples_leaf=3, random_state=0),
}


def main():
    pixels, digits = load_digits(return_X_y=True)
    train, test = train_test_split(np.arange(len(digits)), test_size=0.5, stratify=digits, random_state=0)
    test.sort()
    ink = pixels[test].sum(axis=1)
    thirds = np.array(["light", "medium", "heavy"])[np.digitize(ink, np.quantile(ink, [1 / 3, 2 / 3]))]
    pictures = (f"{index} {''.join(DARKNESS[int(value)] for value in pixels[index])}\n" for index in test)
    (FOLDER.parent / "digit_pixels.txt").write_text("".join(pictures))
    for name, model in MODELS.items():
        chances = model.fit(pixels[train] / 16, digits[train]).predict_proba(pixels[test] / 16)
        lines = ["id,truth,prediction," + ",".join(f"p_{digit}" for digit in range(10)) + ",ink,image"]
        for index, row, third in zip(test, chances, thirds, strict=True):
            lines.append(
                f"{index},{digits[index]},{row.argmax()},{','.join(f'{p:.4g}' for p in row)},{third},{index:04}.png"
            )
        (FOLDER / f"{name}.csv").write_text("\n".join(lines) + "\n")


if __name__ == "__main__":
    main()
