"""What the truth that a pull brought has done to a store: to its labels, its runs and its test sets' names."""

from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import sqlalchemy as sa

from evalstore.db import catalog, tables
from evalstore.db.database import Database
from evalstore.db.session import Row, Session
from evalstore.exchange.bundles import Manifest, TruthManifest
from evalstore.exchange.conflicts import conflicts_in
from evalstore.exchange.results import ChangedLabel, TruthConflict
from evalstore.testsets import rescore, versions
from evalstore.testsets.examples import TRUTH, values_by_id
from evalstore.testsets.results import RescoredRun
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_LABELS_LISTED = 1000


def _versions_in(session: Session) -> dict[str, Row]:
    return {row.uuid: row for row in session.rows(sa.select(tables.truth_versions))}


@dataclass(frozen=True)
class TruthBefore:
    versions: Mapping[str, Row] = field(default_factory=dict)
    headline: Callable[[int, str], float | None] = lambda run_id, metric: None

    @classmethod
    def of(cls, database: Database, arriving: Sequence[Manifest]) -> "TruthBefore":
        if not (database.exists() and any(isinstance(manifest, TruthManifest) for manifest in arriving)):
            return cls()
        with database.reading() as session:
            runs = [run for run in catalog.select_runs(session) if run.run.truth]
            return cls(_versions_in(session), rescore.headline_values(session, runs))


@dataclass
class TruthNews:
    # How many labels were changed or retired, and the first of them.
    changed: int = 0
    labels: list[ChangedLabel] = field(default_factory=list)
    runs: Sequence[RescoredRun] = ()
    kept: int = 0
    conflicts: list[TruthConflict] = field(default_factory=list)
    notes: list[Note] = field(default_factory=list)


def _add_labels(session: Session, news: TruthNews, name: str, version: int) -> None:
    """Those that a test set had at `version`, and no longer has."""
    old, new = (values_by_id(versions.find(session, name, it), [TRUTH]) for it in (version, None))
    query = sa.select(old.c.number, old.c.example_id, old.c.value, new.c.value.label("new"))
    query = query.select_from(old.outerjoin(new, new.c.number == old.c.number))
    rows = session.stage(query.where(old.c.value.is_not(None), old.c.value.is_distinct_from(new.c.value)))
    news.changed += session.count(rows)
    listed = session.rows(sa.select(rows).order_by(rows.c.number).limit(_LABELS_LISTED - len(news.labels)))
    news.labels += [ChangedLabel(name, row.example_id, row.value, row.new) for row in listed]


def _about_names(before: TruthBefore, now: Mapping[str, Row], arrived: Sequence[TruthManifest]) -> Iterator[Note]:
    """Each test set that was renamed here, or that arrived beside another of its name."""
    replaced = {root for row in now.values() for root in row.replaces}
    for old in before.versions.values():
        if old.version == 1 and (name := now[old.uuid].test_set) != old.test_set:
            why = "was deleted and made again in another store" if old.uuid in replaced else "has joined a copy of it"
            text = (
                f"The test set {quoted(old.test_set)} {why}. The one that was here is now {quoted(name)}, with its "
                "runs."
            )
            yield Note("test_set_renamed", text)
    for root in (now[manifest.uuid] for manifest in arrived if not manifest.parents):
        others = [row for row in now.values() if row.test_set == root.test_set and not row.parents and row is not root]
        if any(row.uuid in before.versions for row in others):
            text = (
                f"Another store made {quoted(root.given_name)} from the same labels or for the same runs, so the two "
                "are one test set."
            )
            yield Note("test_sets_merged", text)
        elif root.test_set != root.given_name:
            why = "was deleted and made again" if root.uuid in replaced else "is not the one that has that name here"
            text = f"Another store's test set {quoted(root.given_name)} {why}, so it is called {quoted(root.test_set)}."
            yield Note("test_set_namesake", text)


def truth_news(
    session: Session, before: TruthBefore, arrived: Sequence[TruthManifest], rescored: Collection[str]
) -> TruthNews:
    """`rescored` has the UUIDs of the runs that were here already, and were scored again."""
    now, uuids = _versions_in(session), {manifest.uuid for manifest in arrived}
    news = TruthNews(notes=list(dict.fromkeys(_about_names(before, now, arrived))))
    for name in dict.fromkeys(now[manifest.uuid].test_set for manifest in arrived):
        conflicts, kept = conflicts_in(session, versions.find(session, name), uuids)
        news.conflicts, news.kept = news.conflicts + conflicts, news.kept + kept
        first_new = min(now[uuid].version for uuid in uuids if now[uuid].test_set == name)
        if first_new > 1:
            _add_labels(session, news, name, first_new - 1)
        for run in rescore.runs_on(session, name):
            news.notes += [note.about(run) for note in run.run.warnings if note.code == rescore.NOT_SCORED]
    runs = [run for run in catalog.select_runs(session) if run.run.uuid in rescored]
    news.runs = rescore.moves_of(session, runs, before.headline)
    if news.kept:
        text = f"Kept {plural(news.kept, 'correction')} where another store still had the earlier value."
        news.notes.append(Note("corrections_kept", text))
    if news.conflicts:
        count = len({(conflict.test_set, conflict.id) for conflict in news.conflicts})
        text = f"Two stores gave {plural(count, 'example')} different values, and one of them holds."
        advice = f"To choose otherwise, correct it again, with {flag('--overwrite')} for the same file, and push."
        news.notes.append(Note("truth_conflicts", f"{text} {advice}"))
    return news
