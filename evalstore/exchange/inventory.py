"""What a store holds, under the names that every store shares, and the part of it that a command is about."""

import json
from collections.abc import Collection
from dataclasses import dataclass, field

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.info import derived_uuid, next_run_id
from evalstore.db.session import Row, Session
from evalstore.exchange.bundles import AS_STORED, TRUTH, Key, OnTestSet, TruthManifest, run_key, utc


@dataclass(frozen=True)
class Scope:
    """Everything, unless it names experiments or runs. The test sets that the chosen runs are on come with them."""

    experiments: Collection[str] | None = None
    runs: Collection[str] | None = None
    test_sets: Collection[str] = ()

    @property
    def is_everything(self) -> bool:
        return self.experiments is None and self.runs is None

    def has_run(self, uuid: str, experiment: str) -> bool:
        return (self.runs is None or uuid in self.runs) and (self.experiments is None or experiment in self.experiments)

    def has_jobs_of(self, subject: str) -> bool:
        """Whether it takes in what batches have recorded for the experiment with this UUID."""
        return self.runs is None and (self.experiments is None or subject in map(experiment_uuid, self.experiments))


def experiment_uuid(name: str) -> str:
    return derived_uuid("experiment", name)


@dataclass
class Inventory:
    """Empty for a store that doesn't exist yet."""

    # Rows of `runs` and of `truth_versions` by UUID, and of `test_sets` by name.
    runs: dict[str, Row] = field(default_factory=dict)
    versions: dict[str, Row] = field(default_factory=dict)
    test_sets: dict[str, Row] = field(default_factory=dict)
    # The local id of each run that is here, was here, or is named by something that is.
    ids: dict[str, int] = field(default_factory=dict)
    deleted: set[str] = field(default_factory=set)

    def __post_init__(self) -> None:
        self._uuids = {number: uuid for uuid, number in self.ids.items()}
        self._numbered = {(row.test_set, row.version): uuid for uuid, row in self.versions.items()}

    @classmethod
    def of(cls, session: Session) -> "Inventory":
        runs = {row.uuid: row for row in session.rows(sa.select(tables.runs).order_by(tables.runs.c.run_id))}
        absent = session.rows(sa.select(tables.absent_runs))
        gone = session.rows(sa.select(tables.deleted_versions))
        versions = {row.uuid: row for row in session.rows(sa.select(tables.truth_versions))}
        return cls(
            runs,
            versions,
            {row.name: row for row in session.rows(sa.select(tables.test_sets))},
            {row.uuid: row.id for row in absent} | {uuid: row.run_id for uuid, row in runs.items()},
            ({row.uuid for row in absent if row.deleted} | {row.uuid for row in gone}) - versions.keys(),
        )

    def uuid_of(self, run_id: int) -> str:
        return self._uuids[run_id]

    def id_for(self, session: Session, uuid: str) -> int:
        """Inside a transaction. A run that isn't here is given the id that it will have if it ever arrives."""
        if uuid not in self.ids:
            self.ids[uuid] = run_id = next_run_id(session)
            self._uuids[run_id] = uuid
            session.insert_row(tables.absent_runs, id=run_id, uuid=uuid, deleted=False)
        return self.ids[uuid]

    def version_uuid(self, test_set: str | None, number: int | None) -> str | None:
        return self._numbered.get((test_set, number))

    def given_name(self, test_set: str) -> str:
        """The name that bundles have for a test set, which may have another here."""
        first = self.version_uuid(test_set, 1)
        return str(self.versions[first].given_name) if first else test_set

    def truth_manifest(self, row: Row) -> TruthManifest:
        test_set = self.test_sets[row.test_set]
        return TruthManifest(
            test_set=row.given_name,
            task=test_set.task,
            has_ids=test_set.has_ids,
            created_at=utc(row.created_at),
            **{name: getattr(row, name) for name in ("settings", *AS_STORED)},
        )

    def truth_of(self, run: Row) -> OnTestSet | None:
        if run.truth_name is None:
            return None
        version = self.version_uuid(run.truth_name, run.first_truth_version)
        adopted = "test_set" not in json.loads(run.options)
        first = None if version else self.version_uuid(run.truth_name, 1)
        return OnTestSet(
            self.given_name(run.truth_name), self.test_sets[run.truth_name].has_ids, version, adopted, first
        )

    def key_of(self, run: Row) -> Key:
        return run_key(run.uuid, self.truth_of(run))

    def keys(self) -> set[Key]:
        return {Key(TRUTH, uuid) for uuid in self.versions} | set(map(self.key_of, self.runs.values()))
