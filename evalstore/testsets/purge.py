"""Removing a column's text from every version of a test set."""

from collections.abc import Collection
from dataclasses import replace

import sqlalchemy as sa

from evalstore.columns.roles import plain_name
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.database import Database
from evalstore.db.session import Session
from evalstore.db.sql import f, integers
from evalstore.errors import EvalstoreError
from evalstore.testsets import rescore, versions
from evalstore.testsets.examples import column_field
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.results import TruthUpdate
from evalstore.testsets.versions import Settings
from evalstore.text.notes import Note
from evalstore.text.wording import listing, nearest, quoted, quoted_listing


def purged_from(session: Session, name: str) -> list[str]:
    return list(session.one(sa.select(tables.test_sets.c.purged).where(tables.test_sets.c.name == name))[0] or ())


def purged_under(session: Session, given_name: str) -> list[str]:
    """The columns purged from any test set of this name. One that arrives may turn out to be a copy of those."""
    stored = tables.truth_versions.c
    names = session.rows(sa.select(stored.test_set).where(stored.given_name == given_name).distinct())
    return [column for row in names for column in purged_from(session, row.test_set)]


def set_purged(session: Session, name: str, columns: Collection[str]) -> None:
    session.run(sa.update(tables.test_sets).where(tables.test_sets.c.name == name).values(purged=sorted(set(columns))))


def without(settings: Settings, columns: Collection[str]) -> Settings:
    return replace(settings, **vars(settings.only(lambda name: name not in columns)))


def remove_from_run(session: Session, run: StoredRun, column: str) -> None:
    """Its options may name the column. A partial run also has its own copy, where the test set had none."""
    layout, stored = PredictionLayout.of(run), tables.predictions
    places = [place for place, name in enumerate(layout.texts, 1) if name != column_field(column)]
    if len(places) < len(layout.texts):
        texts = f.list_select(stored.c.texts, integers(places))
        session.run(sa.update(stored).where(stored.c.run_id == run.id).values(texts=texts))
    uses = {
        use: [name for name in layout.options[use] if plain_name(name) != plain_name(column)]
        for use in layout.options.keys() & {"slice", "keep"}
    }
    layout = replace(layout, texts=[layout.texts[place - 1] for place in places], options={**layout.options, **uses})
    session.run(sa.update(tables.runs).where(tables.runs.c.run_id == run.id).values(prediction_layout=layout.to_json()))


def _remove(session: Session, name: str, typed: str) -> str:
    """Returns the column's name as the test set spells it."""
    test_set, values, table = versions.find(session, name), tables.truth_values, tables.truth_versions
    known = [column for column in test_set.settings.columns if column not in test_set.settings.required]
    column = next((it for it in known if plain_name(it) == plain_name(typed)), None)
    if column is None:
        hint = nearest(typed, known) or (f" It has {quoted_listing(known)}." if known else "")
        raise EvalstoreError(f"There is no kept or slice column {quoted(typed)} in {test_set}.{hint}")
    session.run(sa.delete(values).where(values.c.test_set == name, values.c.field == column_field(column)))
    for row in versions.rows_of(session, name):
        if (settings := without(Settings.from_json(row.settings), [column]).to_json()) != row.settings:
            session.run(sa.update(table).where(table.c.uuid == row.uuid).values(settings=settings))
    for run in rescore.runs_on(session, name):
        remove_from_run(session, run, column)
    set_purged(session, name, {*purged_from(session, name), column})
    rescore.rescore(session, versions.find(session, name), rescore.runs_on(session, name))
    return column


def _out_of_reach(database: Database, session: Session, name: str, column: str) -> list[str]:
    """The places in and beside the store that still have a column of this name."""

    def has_it(columns: Collection[str]) -> bool:
        return plain_name(column) in map(plain_name, columns)

    runs = [
        run for run in catalog.select_runs(session, superseded=True) if has_it([*run.schema.kept, *run.schema.slices])
    ]
    others = [
        it for it in versions.names(session) if it != name and has_it(versions.find(session, it).settings.columns)
    ]
    return [
        *(f"the run {run}" for run in runs),
        *(f"the test set {quoted(other)}" for other in others),
        *(
            str(path)
            for path in sorted(database.file.parent.iterdir())
            if path.match("*.format-*.bak") and path.name.startswith(database.file.name)
        ),
    ]


def purge(database: Database, name: str, typed: str) -> TruthUpdate:
    with database.writing() as session:
        column = _remove(session, name, typed)
        test_set, places = versions.find(session, name), _out_of_reach(database, session, name, column)
    database.compact()  # Deleted rows stay in the file until it is written anew.
    notes = [
        Note("purged", f"Removed {quoted(column)} from every version of {test_set}. A pull won't bring it back."),
        Note(
            "purge_out_of_reach",
            "That doesn't reach remotes that it was pushed to, stores that pulled it, backups, exports, review files "
            "or reports." + (f" A column of that name is also in {listing(places, 10)}." if places else ""),
        ),
    ]
    return TruthUpdate.unchanged(test_set.name, test_set.version, test_set.examples, notes)
