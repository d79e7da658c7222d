"""Where in a series the truth of its test set was corrected."""

from collections.abc import Sequence

from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.monitor.results import TruthChange
from evalstore.testsets import versions
from evalstore.text.wording import day, listing, plural, quoted


def find_corrections(session: Session, runs: Sequence[StoredRun]) -> list[TruthChange]:
    """Those made since the series began. Labels that only arrive, as they may every night, correct nothing."""
    found = []
    for name in dict.fromkeys(run.run.truth.name for run in runs if run.run.truth):
        stored = [
            (run.first_truth_version or 0, run.run) for run in runs if run.run.truth and run.run.truth.name == name
        ]
        current = max(run.truth.version for _, run in stored if run.truth)
        for made in versions.history_of(session, name)[min(first for first, _ in stored) : current]:
            counts = ((made.changed, "label", "corrected"), (made.retired, "example", "retired"))
            if parts := [f"{plural(count, noun)} {what}" for count, noun, what in counts if count]:
                summary = (
                    f"The truth changed on {day(made.created_at)}, in version {made.version} of {quoted(name)}: "
                    f"{listing(parts)}. Earlier runs were rescored. {made.note or ''}"
                )
                after = next((run for first, run in stored if first >= made.version), None)
                found.append(TruthChange(name, made.version, made.created_at, after, summary.rstrip()))
    return sorted(found, key=lambda change: change.changed_at)
