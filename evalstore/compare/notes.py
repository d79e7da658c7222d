"""What a reader of a comparison should know about the examples and the averaging behind it."""

from collections.abc import Mapping, Sequence
from dataclasses import replace

from evalstore.compare.contrast import Contrast
from evalstore.compare.results import RunComparison
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.estimates.summaries import unlabelled_in_words
from evalstore.metrics.averages import SMALL_SLICE, THIN, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import Kind
from evalstore.scoring import caveats
from evalstore.scoring import values as metric_values
from evalstore.scoring.intervals import cluster_notes
from evalstore.stats.inference import is_too_few
from evalstore.tasks import TASKS
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import listing, number, plural, quoted_listing


def _pairing_note(found: Contrast, names: Mapping[int, str]) -> Note:
    pairing, both = found.pairing, f"{names[found.runs[0].id]} and {names[found.runs[1].id]}"
    if pairing.left_out:
        without = f"without the examples of {quoted_listing(pairing.left_out)}, which only one of their test sets has"
        return Note("common_classes", f"{both} are compared {'' if pairing.matched else 'unpaired, and '}{without}.")
    if pairing.shared is None:
        return Note("unpaired", f"{both} are compared unpaired: {pairing.reason}.")
    differ = f"{both} were not scored on the same test set: {pairing.reason}."
    if not pairing.matched:
        return Note("different_test_sets", f"{differ} The test is unpaired, and a gap may come from the data.")
    return Note(
        "shared_examples",
        f"{differ} They are compared on the {found.examples:,} that both have unchanged. Over each entire run, the "
        f"values are {number(found.whole[0])} and {number(found.whole[1])}.",
    )


def _one_sided_note(found: Contrast, names: Mapping[int, str]) -> list[Note]:
    if (it := found.one_sided) is None:
        return []
    favoured, other = found.runs[it.favoured], found.runs[1 - it.favoured]
    command = f"evalstore examples @{other.id} --baseline @{favoured.id} --only broken -o check.csv"
    text = (
        f"Of the corrections to the truth, {it.corrections[0]:,} favour {names[favoured.id]} and {it.corrections[1]:,} "
        f"favour {names[other.id]}, as when only one model's mistakes are reviewed. So a gap in its favour counts only "
        f"if it was there before them. To even that out, check the {plural(it.unchecked, 'example')} that only "
        f"{names[other.id]} gets wrong: `{command}` writes them. Then give that file to `evalstore truth`."
    )
    return [Note("one_sided_corrections", text)]


def _unknown_note(session: Session, found: Contrast, names: Mapping[int, str]) -> list[Note]:
    estimate = found.pairing.as_a_whole(session).datasets[0].estimate if found.pairing.matched else None
    if estimate is None or not estimate.design.strata.is_blind.any():
        return []
    where = unlabelled_in_words(estimate, [names[run.id] for run in found.runs])
    return [Note("needs_labels", f"The labels can't tell the gap. {where}")]


def unknown_gaps(
    session: Session, contrasts: Sequence[Contrast], tests: Sequence[RunComparison], names: Mapping[int, str]
) -> list[Note]:
    """Which examples to label, for the first gap that has only bounds."""
    unknown = (
        found for found, test in zip(contrasts, tests, strict=True) if test.delta is None and test.low is not None
    )
    return next((_unknown_note(session, found, names) for found in unknown), [])


def pairing_notes(contrasts: Sequence[Contrast], names: Mapping[int, str]) -> list[Note]:
    notes = [_pairing_note(found, names) for found in contrasts if not found.pairing.paired]
    notes += [note for found in contrasts for note in _one_sided_note(found, names)][:3]
    if any(found.pairing.matched and not found.runs[0].schema.has_ids for found in contrasts):
        notes.append(Note("paired_by_position", "These runs have no ids, so their examples are paired by position."))
    for found in contrasts:
        plain = [run for run in found.runs if not run.schema.cluster]
        if found.clusters and plain and not found.pairing.matched:
            text = (
                f"{names[plain[0].id]} was ingested without {flag('--cluster')}, so its examples are taken as "
                "independent."
            )
            notes.append(Note("clusters_in_one_run", text))
    samples = [sample for found in contrasts for part in found.samples for sample in part]
    return list(dict.fromkeys([*notes, *cluster_notes(samples)]))


def averaging_notes(
    session: Session, runs: Sequence[StoredRun], spec: MetricSpec, averaging: Averaging, names: Mapping[int, str]
) -> list[Note]:
    """Say where a value differs from that of `metrics`, which also averages over labels that the truth lacks."""
    notes = caveats.of_runs(session, runs, spec, names)
    across, alone = (
        metric_values.whole_runs(session, runs, [spec], replace(averaging, truth_only=only)) for only in (True, False)
    )
    differing = [
        f"{number(alone[run.id][spec.name])} for {names[run.id]}"
        for run in runs
        if abs((across[run.id][spec.name] or 0) - (alone[run.id][spec.name] or 0)) > 1e-12
    ]
    if differing:
        text = (
            f"Across runs, {spec.name} covers the truth's classes only. `metrics` also counts labels that the truth "
            f"lacks, and gives {listing(differing, 3)}."
        )
        notes.append(Note("truth_classes_only", text))
    return notes


def evidence_notes(
    contrasts: Sequence[Contrast], comparisons: Sequence[RunComparison], spec: MetricSpec, resamples: int
) -> list[Note]:
    """Where the tests had little to go on."""
    notes = []
    if (fewest := min(item.resamples for item in comparisons)) < resamples:
        text = f"These runs have so many classes or scores that {fewest:,} resamples were drawn, not {resamples:,}."
        notes.append(Note("fewer_resamples", text))
    size = min(min(found.examples, found.runs[0].run.examples) for found in contrasts)
    if size < SMALL_SLICE:
        how = "no gap could be significant" if is_too_few(size, 1) else "only a large gap can be significant"
        examples = plural(size, TASKS[contrasts[0].runs[0].run.task].unit)
        notes.append(Note("few_examples", f"With {examples}, intervals are rough and {how}."))
    thin = sorted({found.label for item in comparisons for found in item.classes if found.thin}, key=sort_key)
    if thin and not contrasts[0].pairing.is_estimated and spec.mean_of_classes and spec.metric.kind is not Kind.EXAMPLE:
        text = f"Thin classes, with under {THIN} hits or misses, make the interval less sure: {quoted_listing(thin)}."
        notes.append(Note("thin_classes", text))
    return notes


def unreachable_note(names: Sequence[str], gap: float, *, folds: bool = False) -> list[Note]:
    if not names:
        return []
    if folds:
        text = (
            f"{flag('--detect')} gives no size for folds, whose spread mixes the luck of training with that of the "
            "test sets."
        )
        return [Note("no_size_would_do", text)]
    text = (
        f"For {listing(names)}, there is no size of test set to give for a gap of {gap:g}. Either the runs show no "
        "spread to work it out from, or seeds alone vary by too much, and more of those are needed."
    )
    return [Note("no_size_would_do", text)]
