"""What a reader should know before relying on a report's numbers."""

from collections.abc import Sequence

from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Capability
from evalstore.reports.results import Entry
from evalstore.text.wording import amount, listing, number, percent, plural, quoted, quoted_listing

# Accuracy hides a class whose recall is under 0.5, and more than 0.25 below the accuracy.
_FAILING_RECALL, _HIDDEN_BY = 0.5, 0.25
# A run barely beats a guess if it removes less than this share of that guess's mistakes.
_BARELY = 0.1
# Scores with this ROC AUC hold something that another threshold could use.
_USEFUL_SCORES = 0.7


def _reads_predictions(spec: MetricSpec) -> bool:
    """False for a metric of scores or costs, on which the predicted labels have no bearing."""
    scored = {Capability.SCORES, Capability.CLASS_SCORES, Capability.PROBABILITIES, Capability.CONFIDENCE}
    return not spec.needs & scored and spec.measure is None


def _hidden_classes(entry: Entry) -> str | None:
    accuracy = entry.metrics.metrics.get("accuracy") or 0
    limit = min(_FAILING_RECALL, accuracy - _HIDDEN_BY)
    failing = [
        row
        for row in entry.metrics.classes
        if row.support and row.recall is not None and row.recall < limit and entry.focus in (None, row.label)
    ]
    if not failing:
        return None
    worst = min(failing, key=lambda row: (row.recall, -row.support))
    more = f" {plural(len(failing) - 1, 'more class')} {'are' if failing[2:] else 'is'} far behind too."
    return (
        f"Accuracy hides a failing class in {entry.name}: it gets {percent(accuracy)} of all examples right, but finds "
        f"only {percent(worst.recall or 0)} of the {amount(worst.support)} that are {quoted(worst.label)}."
        f"{more if failing[1:] else ''}"
    )


def _like_a_guess(entry: Entry) -> str | None:
    """Balanced accuracy must agree, since a useful run that finds a rare class may be less accurate than a guess."""
    values, classes = entry.metrics.metrics, sum(bool(row.support) for row in entry.metrics.classes)
    accuracy, majority, balanced = (values.get(name) for name in ("accuracy", "majority_accuracy", "balanced_accuracy"))
    if accuracy is None or majority is None or balanced is None or classes < 2:
        return None
    if accuracy - majority > _BARELY * (1 - majority) or balanced - 1 / classes > _BARELY * (1 - 1 / classes):
        return None
    if (area := values.get("roc_auc") or values.get("macro_roc_auc") or 0) >= _USEFUL_SCORES:
        return (
            f"{entry.name} ranks examples well (ROC AUC {number(area)}), but its predicted labels make little use of "
            "that. Another threshold would do better: see `evalstore thresholds`."
        )
    how = "barely beats" if accuracy > majority + 1e-12 else "does no better than"
    return (
        f"{entry.name} {how} always guessing the largest class: its accuracy is {number(accuracy)}, against "
        f"the majority guess's {number(majority)}."
    )


def _strays(entry: Entry) -> str | None:
    labels = [row.label for row in entry.metrics.classes if row.fp and row.support == 0]
    if not labels:
        return None
    return (
        f"{entry.name} predicts labels that the truth lacks: {quoted_listing(labels)}. They count as mistakes, "
        "but not as classes in macro averages."
    )


def cautions(entries: Sequence[Entry], baseline: Entry, spec: MetricSpec) -> list[str]:
    """The cautions that the report works out itself. None of them quotes an example."""
    found = []
    tested = [(entry.name, item) for entry in entries if (item := entry.against_baseline) and not entry.group]
    if differing := [name for name, item in tested if not item.paired and item.shared is not None]:
        found.append(
            f"The runs were scored on different test sets: the examples or the truth of {listing(differing)} differ "
            f"from those of the baseline, {baseline.name}."
        )
    if judged := [entry for entry in entries if entry.run.judge]:
        whose = "The truth" if len(judged) == len(entries) else f"The truth of {listing(it.name for it in judged)}"
        found.append(
            f"{whose} is {judged[0].run.labelled_by}. These numbers show agreement with that model, which can be far "
            "from agreement with people."
        )
    if estimated := [entry for entry in entries if entry.run.estimated]:
        shares = listing((f"{entry.name} is {entry.run.rests_on}" for entry in estimated), 3)
        if estimated[1:] and len({entry.run.rests_on for entry in entries}) == 1:
            shares = f"each run is {estimated[0].run.rests_on}"
        joint = " A comparison uses both runs' answers, so its values differ a little from each run's own."
        found.append(
            f"Some truth is still to come: {shares}. That takes labelled examples to be like others with the same "
            f"prediction.{joint if estimated[1:] else ''}"
        )
    if partial := [entry for entry in entries if entry.run.pending and not entry.run.estimated]:
        shares = listing(f"{entry.name} ({entry.run.scored_on})" for entry in partial)
        found.append(f"Some truth is still to come for {shares}. These numbers cover only the labelled examples.")
    found += [f"{entry.name}: {entry.run.needs_labels}" for entry in entries if entry.run.needs_labels][:3]
    for check in (_like_a_guess, _hidden_classes, _strays) if _reads_predictions(spec) else ():
        if flagged := [(entry.name, text) for entry in entries if (text := check(entry))]:
            others = listing(name for name, _ in flagged[1:])
            found.append(flagged[0][1] + (f" There is the same kind of problem in {others}." if others else ""))
    return found


def warnings(entries: Sequence[Entry], *, quoting: bool) -> list[str]:
    """The warnings from ingest. Without `quoting`, one that quotes anything, such as an id, is only named."""
    runs: dict[str, list[str]] = {}
    for entry in entries:
        for warning in entry.run.warnings:
            named = f"Ingest gave the warning {quoted(warning.code)}, which `evalstore runs --format json` shows."
            runs.setdefault(warning if quoting or "'" not in warning else named, []).append(entry.name)
    return [f"{listing(dict.fromkeys(names))}: {warning}" for warning, names in runs.items()]
