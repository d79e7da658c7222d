"""The discovered slices and suspect labels of a report."""

import logging
import re
from collections.abc import Sequence, Set
from dataclasses import replace

from evalstore.db.catalog import StoredRun
from evalstore.db.session import QueryError, Session
from evalstore.diagnose.examples import find_examples
from evalstore.diagnose.options import ExamplesOptions, SlicesOptions, SuspectsOptions
from evalstore.diagnose.results import Slices, Suspects
from evalstore.diagnose.slices import find_slices
from evalstore.diagnose.suspects import can_suspect, find_suspects
from evalstore.errors import EvalstoreError
from evalstore.interface.results import Record, Rows
from evalstore.reports.content import limits
from evalstore.reports.content.subsets import GradedRuns, SubsetRows
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Subset

log = logging.getLogger("evalstore")
_RANGE = re.compile(r"[-+.\de]+ to [-+.\de]+")


def _search(session: Session, run: StoredRun, baseline: StoredRun | None, options: ReportOptions) -> Slices | None:
    """None where there is nothing to search, or the metric is one that can't be searched by."""
    shared = {
        name: getattr(options, name)
        for name in ("metric", "beta", "costs", "resamples", "seed", "truth_version", "rater")
    }
    asked = SlicesOptions(**shared, discover=True)
    try:
        found = find_slices(session, run, baseline, asked)
    except QueryError:
        raise
    except EvalstoreError as error:
        log.info("No slices were searched: %s", error)
        return None
    return found if found.candidates else None


def _without_text(search: Slices, declared: Set[str]) -> Slices:
    """A kept column's value is text from the examples, unless it is a range of numbers."""

    def shown(column: str, value: str) -> str:
        return value if column in declared or _RANGE.fullmatch(value) else "(left out)"

    hidden = (
        replace(it, where=Record((c, shown(c, v)) for c, v in it.where.items()), command=None) for it in search.slices
    )
    return replace(search, slices=Rows(hidden))


def weak_slices(graded: GradedRuns, wanted: Sequence[tuple[int | None, int]], options: ReportOptions) -> list[Slices]:
    """`wanted` are the ids of a baseline, if any, and a run."""
    runs, searches = graded.runs, []
    for baseline_id, run_id in dict.fromkeys(wanted):
        if run_id in runs and (baseline_id is None or (baseline_id, run_id) in graded.pairs):
            run, baseline = runs[run_id], None if baseline_id is None else runs[baseline_id]
            has_columns = any(it.schema.slices or it.schema.kept for it in (run, baseline) if it)
            if has_columns and (found := _search(graded.session, run, baseline, options)):
                searches.append(found)
    if options.examples == 0:
        declared = {name for run in runs.values() for name in run.schema.slices}
        return [_without_text(search, declared) for search in searches]
    return searches


def examples_of(graded: GradedRuns, searches: Sequence[Slices], options: ReportOptions) -> dict[Subset, SubsetRows]:
    examples = {}
    limit = 2 * (options.examples or limits.EXAMPLES)
    for place, (search, finding) in enumerate((it, found) for it in searches for found in it.slices):
        baseline = graded.runs[search.baseline.id] if search.baseline else None
        only, where = "worsened" if baseline else "wrong", tuple(finding.where.items())
        asked = ExamplesOptions(
            metric=options.metric, beta=options.beta, costs=options.costs, only=only, where=where, limit=limit
        )
        found = find_examples(graded.session, graded.runs[search.run.id], baseline, asked)
        subset = Subset(search.run.id, baseline.id if baseline else None, finding=place)
        examples[subset] = SubsetRows(found.total, [example.id for example in found.examples])
    return examples


def suspect_labels(graded: GradedRuns) -> Suspects | None:
    """By the votes of the best run, and of the next best ones on its test set."""
    best, *others = graded.runs.values()
    alike = [run for run in others if run.run.test_set == best.run.test_set and (best.id, run.id) in graded.pairs]
    voters = [best, *alike][: limits.ALL_PAIRS_UP_TO]
    if not can_suspect(graded.session, voters):
        return None
    suspects = find_suspects(graded.session, voters, SuspectsOptions(limit=limits.SUSPECTS))
    return suspects if suspects.total else None
