"""The runs against each rater alone, beside what the other raters score against that rater."""

from collections.abc import Sequence
from dataclasses import replace

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.interface.results import Record, Rows
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.registry import merit
from evalstore.reports.results import Entry, RaterScores
from evalstore.scoring.parts import value_of_parsed
from evalstore.testsets import versions
from evalstore.testsets.agreement import agreement_of, raters_by_labels
from evalstore.testsets.results import Agreement
from evalstore.testsets.runs import parse_raters, parse_stored
from evalstore.text.wording import listing, number, plural

# Each rater takes a pass over each run.
_MOST_RATERS, _MOST_RUNS = 6, 6


def about_raters(
    session: Session, entries: Sequence[Entry], runs: Sequence[StoredRun], spec: MetricSpec, averaging: Averaging
) -> tuple[Agreement | None, Rows[RaterScores]]:
    """Of the first entry's test set, and for the best runs on it."""
    truth, stored = entries[0].run.truth, {run.id: run for run in runs}
    if truth is None:
        return None, Rows()
    test_set = versions.find(session, truth.name, truth.version)
    agreement = agreement_of(session, test_set)
    if agreement is None or not agreement.examples:
        return agreement, Rows()
    shown = {entry.name: stored[entry.run.id] for entry in entries if entry.run.truth == truth}
    best, scores = stored[entries[0].run.id], []
    for rater in sorted(raters_by_labels(session, test_set)[:_MOST_RATERS]):
        alone = replace(test_set, rater=rater)
        found = {
            name: value_of_parsed(session, parse_stored(session, alone, run, text=False), run, spec, averaging)
            for name, run in list(shown.items())[:_MOST_RUNS]
        }
        others = value_of_parsed(session, parse_raters(session, alone, best), best, spec, averaging)[0]
        values = Record((name, value) for name, (value, _) in found.items())
        leader = max(values, key=lambda name: merit(spec.metric, values[name]))
        scores.append(RaterScores(rater, found[entries[0].name][1], others, values, leader))
    return agreement, Rows(it for it in scores if it.examples)


def in_words(agreement: Agreement | None, raters: Sequence[RaterScores], spec: MetricSpec) -> list[str]:
    """The ceiling that people set, and whether the first run leads whoever is asked."""
    if agreement is None or not raters:
        return []
    leader, words = next(iter(raters[0].scores)), []
    if pairs := [(it.others, it.scores[leader]) for it in raters if None not in (it.others, it.scores[leader])]:
        people, model = (sum(side) / len(pairs) for side in zip(*pairs, strict=True))
        words.append(
            f"People set a rough ceiling of {number(people)}: that is the other raters' mean {spec.title} against one "
            f"rater, where {leader} has {number(model)}."
        )
    if len(raters[0].scores) > 1:
        upsets = [f"{it.leader} under {it.rater}" for it in raters if it.leader != leader]
        each = f"each of {plural(len(raters), 'rater')}"
        words.append(
            f"Which run scores highest depends on the rater: it is {listing(upsets)}."
            if upsets
            else f"{leader} scores highest under {each} alone."
        )
    return words
