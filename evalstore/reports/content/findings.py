"""The discovered slices and suspect labels of a report."""

import logging
import re
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass, replace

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
from evalstore.reports.content.subsets import SubsetRows
from evalstore.reports.options import ReportOptions
from evalstore.reports.results import Subset

log = logging.getLogger("evalstore")
_RANGE = re.compile(r"[-+.\de]+ to [-+.\de]+")


@dataclass(frozen=True)
class Diagnosis:
    discoveries: tuple[Slices, ...]
    suspects: Suspects | None
    examples: Mapping[Subset, SubsetRows]


def _search(session: Session, run: StoredRun, baseline: StoredRun | None, options: ReportOptions) -> Slices | None:
    """None where there is nothing to search, or the metric is one that can't be searched by."""
    shared = {name: getattr(options, name) for name in ("metric", "beta", "resamples", "seed", "truth_version")}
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


def _examples(
    session: Session, searches: Sequence[Slices], runs: Mapping[int, StoredRun], options: ReportOptions
) -> dict[Subset, SubsetRows]:
    examples = {}
    limit = 2 * (options.examples or limits.EXAMPLES)
    for place, (search, finding) in enumerate((it, found) for it in searches for found in it.slices):
        baseline = runs[search.baseline.id] if search.baseline else None
        only, where = "worsened" if baseline else "wrong", tuple(finding.where.items())
        asked = ExamplesOptions(metric=options.metric, beta=options.beta, only=only, where=where, limit=limit)
        found = find_examples(session, runs[search.run.id], baseline, asked)
        subset = Subset(search.run.id, baseline.id if baseline else None, finding=place)
        examples[subset] = SubsetRows(found.total, [example.id for example in found.examples])
    return examples


def find(
    session: Session,
    runs: Sequence[StoredRun],
    opening: tuple[int | None, int],
    matched: Sequence[tuple[int, int]],
    options: ReportOptions,
    *,
    page: bool,
) -> Diagnosis:
    """`runs` are best first. A search is dear, so only the pair that the page opens on and the leader get one."""
    by_id = {run.id: run for run in runs}
    leader = [] if options.group_by else [(None, run.id) for run in runs[:1]]
    searches = []
    for baseline, run_id in dict.fromkeys([opening, *leader, (None, opening[1])]):
        if run_id in by_id and (baseline is None or (baseline, run_id) in matched):
            run, before = by_id[run_id], None if baseline is None else by_id[baseline]
            has_columns = any(it.schema.slices or it.schema.kept for it in (run, before) if it)
            if has_columns and (found := _search(session, run, before, options)):
                searches.append(found)
    if options.examples == 0:
        declared = {name for run in runs for name in run.schema.slices}
        return Diagnosis(tuple(_without_text(search, declared) for search in searches), None, {})
    if not page:
        return Diagnosis(tuple(searches), None, {})
    alike = [
        run
        for run in runs
        if run.run.test_set == runs[0].run.test_set and (run is runs[0] or {run.id, runs[0].id} in map(set, matched))
    ]
    suspects = None
    if alike and can_suspect(alike := alike[: limits.ALL_PAIRS_UP_TO]):
        suspects = find_suspects(session, alike, SuspectsOptions(limit=limits.SUSPECTS))
    return Diagnosis(
        tuple(searches), suspects if suspects and suspects.total else None, _examples(session, searches, by_id, options)
    )
