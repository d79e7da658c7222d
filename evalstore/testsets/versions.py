"""Test sets and their versions, as the store records them."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, fields, replace
from datetime import UTC
from typing import Any

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Row, Session
from evalstore.errors import EvalstoreError
from evalstore.testsets.columns import ColumnUses
from evalstore.testsets.results import TruthVersion
from evalstore.text.wording import nearest, quoted, quoted_listing


@dataclass(frozen=True)
class Settings(ColumnUses):
    """What a test set's columns are for. A version holds only what it adds to this, or changes in it."""

    positive: str | None = None
    background: tuple[str, ...] = ()
    # The classes that were declared, in their order, and every label that a truth has held.
    classes: tuple[str, ...] = ()
    labels: tuple[str, ...] = ()
    # The people and the models that have labelled examples under their own names.
    raters: tuple[str, ...] = ()
    judges: tuple[str, ...] = ()
    # The fields that say in which groups examples were chosen for labelling.
    groupings: tuple[str, ...] = ()
    # What the task reads beside the truth, such as a sentence's tokens.
    details: tuple[str, ...] = ()
    # What the file called its columns, since runs and later updates often use the same names.
    id_column: str | None = None
    truth_column: str | None = None

    @classmethod
    def from_json(cls, text: str) -> "Settings":
        given = json.loads(text).items()
        return cls(**{key: tuple(value) if isinstance(value, list) else value for key, value in given})  # type: ignore[arg-type]

    def to_json(self) -> str:
        return json.dumps({key: value for key, value in vars(self).items() if value})

    def updated(self, later: "Settings") -> "Settings":
        pairs = ((getattr(self, field.name), getattr(later, field.name)) for field in fields(self))
        return Settings(*(tuple(dict.fromkeys(a + b)) if isinstance(a, tuple) else b or a for a, b in pairs))  # type: ignore[arg-type]

    def beyond(self, earlier: "Settings") -> "Settings":
        """The part of these settings that `earlier` lacks."""

        def news(name: str) -> object:
            value, known = getattr(self, name), getattr(earlier, name)
            if isinstance(value, tuple):
                held = set(known)
                return tuple(item for item in value if item not in held)
            return None if value == known else value

        return Settings(*(news(field.name) for field in fields(self)))  # type: ignore[arg-type]


@dataclass(frozen=True)
class StoredTestSet:
    """A test set at one version. Version 0 is one that runs name, and that has no truth yet."""

    name: str
    task: str
    has_ids: bool = True
    version: int = 0
    examples: int = 0
    settings: Settings = Settings()
    # For each version, its place in time. One that was pulled from another store may be older than its number says.
    precedence: Sequence[int] = ()
    # The rater or judge whose labels alone are taken for the truth, if one was asked for.
    rater: str | None = None
    # Whether each example is taken with its first ruling, as it was before any correction.
    uncorrected: bool = False
    # Whether judges' labels never stand in, even while no person has given one.
    by_people: bool = False

    @property
    def groupings(self) -> list[str]:
        return sorted(self.settings.groupings)

    def __str__(self) -> str:
        return f"the test set {quoted(self.name)}"


def rows_of(session: Session, name: str) -> Sequence[Row]:
    table = tables.truth_versions
    return session.rows(sa.select(table).where(table.c.test_set == name).order_by(table.c.version))


def names(session: Session) -> list[str]:
    return [row.name for row in session.rows(sa.select(tables.test_sets.c.name).order_by(tables.test_sets.c.name))]


def lookup(session: Session, name: str, version: int | None = None) -> StoredTestSet | None:
    """The test set at `version`, or at its newest."""
    found = session.first(sa.select(tables.test_sets).where(tables.test_sets.c.name == name))
    if found is None:
        return None
    rows = rows_of(session, name)
    if version is not None and version > len(rows):
        newest = f"Its newest is {len(rows)}" if rows else "It has no truth yet"
        raise EvalstoreError(f"The test set {quoted(name)} has no version {version}. {newest}.")
    rows = rows[:version]
    in_time, settings = sorted(rows, key=lambda row: (row.created_at, row.uuid)), Settings()
    for row in in_time:
        settings = settings.updated(Settings.from_json(row.settings))
    # Where two stores began with copies of one file, the later copy overrides nothing.
    roots = [row for row in reversed(in_time) if row.root == row.uuid]
    place = {row.version: index for index, row in enumerate(roots + [row for row in in_time if row.root != row.uuid])}
    examples = rows[-1].examples if rows else 0
    precedence = tuple(place[row.version] for row in rows)
    return StoredTestSet(name, found.task, found.has_ids, len(rows), examples, settings, precedence)


def unknown(name: str, known: Iterable[str], remedy: str = "") -> EvalstoreError:
    choices = list(known)
    hint = nearest(name, choices) or (f" There are {quoted_listing(choices, 8)}." if choices else "")
    return EvalstoreError(
        f"There is no test set {quoted(name)}.{hint} `evalstore truth NAME FILE` creates one{remedy}."
    )


def find(session: Session, name: str, version: int | None = None) -> StoredTestSet:
    if (found := lookup(session, name, version)) is None:
        raise unknown(name, names(session))
    return found


def history_of(session: Session, name: str) -> list[TruthVersion]:
    """What each version changed, oldest first."""

    def made(row: Row) -> TruthVersion:
        version = TruthVersion(**{field.name: getattr(row, field.name) for field in fields(TruthVersion)})
        return replace(version, created_at=row.created_at.replace(tzinfo=UTC), raters=tuple(row.raters))

    return list(map(made, rows_of(session, name)))


def roots_of(versions: Iterable[Any]) -> dict[str, str]:
    """By UUID and oldest first, the first version that each goes back to. Of several, that is the latest.

    The versions are rows of `truth_versions`, or bundles' manifests.
    """
    in_time, roots = sorted(versions, key=lambda it: (it.created_at, it.uuid)), dict[str, str]()
    place = {version.uuid: index for index, version in enumerate(in_time)}
    for version in in_time:
        inherited = (roots[parent] for parent in version.parents if parent in roots)
        roots[version.uuid] = version.root or max(inherited, key=lambda it: place.get(it, -1), default=version.uuid)
    return roots
