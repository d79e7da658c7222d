"""The bundle format, which docs/appendix/bundles.md describes: what a bundle is called, and what its manifest holds.

A manifest is input like any other. Paths are built only from UUIDs, checksums and the table names listed here.
"""

import hashlib
import json
import re
from collections.abc import Mapping
from datetime import UTC, datetime
from pathlib import Path
from typing import Annotated, Any, NamedTuple, TypeVar

import msgspec

from evalstore.columns.options import IngestOptions
from evalstore.db import tables
from evalstore.db.catalog import RunSchema
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.testsets.predictions import PredictionLayout
from evalstore.testsets.versions import Settings
from evalstore.text.wording import quoted

FORMAT = 2
MANIFEST = "manifest.json"
TRUTH, RUNS, ADOPTED, CHANGES = "truth", "runs", "adopted", "changes"

# What a run that brought its own truth carries as it is stored. Caches stay behind, and so does what pairs two runs.
OWN_TABLES = {
    table.name: table
    for table in (*tables.OWN_ROWS, tables.merged_examples, *tables.SUMMARIES)
    if table not in tables.CACHES
}
PREDICTIONS, VALUES = "predictions", "values"
PREDICTION_COLUMNS = ("repeat", "prediction", "scores", "measures", "texts")

_UUID = "[0-9a-f]{8}(?:-[0-9a-f]{4}){3}-[0-9a-f]{12}"
_MANIFEST_PATH = re.compile(rf"(?:({TRUTH}|{RUNS})|({ADOPTED}|{CHANGES})/({_UUID}))/({_UUID})/{re.escape(MANIFEST)}")

Uuid = Annotated[str, msgspec.Meta(pattern=rf"\A{_UUID}\Z")]
Time = Annotated[datetime, msgspec.Meta(tz=True)]
Name = Annotated[str, msgspec.Meta(pattern=r"\S")]
Count = Annotated[int, msgspec.Meta(ge=0, le=2**63 - 1)]
T = TypeVar("T")


class BundleError(EvalstoreError):
    """One bundle can't be used, which stops no other. The message goes on from the bundle's name."""


def damaged(cause: object) -> BundleError:
    return BundleError(f"is damaged: {str(cause).rstrip('.')}. Remove it, and push again from a store that has it.")


def utc(moment: datetime) -> datetime:
    """A time from the store, with its zone."""
    return moment.replace(tzinfo=UTC)


class Key(NamedTuple):
    """A bundle's place in a remote. `subject` is the run, or the experiment, that a change or an adoption is about."""

    kind: str
    uuid: str
    subject: str | None = None

    def __str__(self) -> str:
        return "/".join(filter(None, [self.kind, self.subject, self.uuid]))

    @classmethod
    def of_manifest(cls, path: str) -> "Key | None":
        found = _MANIFEST_PATH.fullmatch(path)
        return cls(found[1] or found[2], found[4], found[3]) if found else None


class File(msgspec.Struct, frozen=True):
    sha256: Annotated[str, msgspec.Meta(pattern=r"\A[0-9a-f]{64}\Z")]
    bytes: Count

    @classmethod
    def of(cls, path: Path) -> "File":
        with path.open("rb") as content:
            return cls(hashlib.file_digest(content, "sha256").hexdigest(), path.stat().st_size)

    def name(self, table: str) -> str:
        """Two writers of one bundle may write different bytes, so a file is named by its content."""
        return f"{table}-{self.sha256[:16]}.parquet"


class Manifest(msgspec.Struct, frozen=True, kw_only=True, tag_field="kind"):
    files: dict[str, File] = {}

    @property
    def key(self) -> Key:
        raise NotImplementedError

    def table_names(self) -> tuple[set[str], set[str]]:
        """The tables that it must have, and those that it may."""
        return set(), set()

    def check(self) -> None:
        """Refuse what has the right types and still could not be read once it was stored."""


def parsed(text: str, kind: type[T]) -> T:
    """The JSON that the store keeps a dataclass as, if it has that class's fields and types and no others."""
    fields = json.loads(text)
    kind(**fields)
    return msgspec.convert(fields, kind)


def _require_task(task: str) -> None:
    if task not in TASKS:
        raise BundleError(f"is for the task {quoted(task)}, which this evalstore lacks. Upgrade evalstore.")


# What a version's manifest and its row in the store have alike.
AS_STORED = ("uuid", "parents", "root", "replaces", "awaited", "note", "source", "label_map")


class TruthManifest(Manifest, frozen=True, tag="truth"):
    uuid: Uuid
    test_set: Name
    task: str
    has_ids: bool
    created_at: Time
    parents: list[Uuid]
    note: str | None
    settings: str
    # Format 1 has none of these.
    root: Uuid | None = None
    replaces: list[Uuid] = []
    awaited: list[Uuid] = []
    source: str | None = None
    label_map: str | None = None

    @property
    def key(self) -> Key:
        return Key(TRUTH, self.uuid)

    def table_names(self) -> tuple[set[str], set[str]]:
        return {VALUES}, {VALUES}

    def check(self) -> None:
        _require_task(self.task)
        parsed(self.settings, Settings)
        msgspec.json.decode(self.label_map or "{}", type=dict[str, str])


class OnTestSet(msgspec.Struct, frozen=True):
    name: Name
    has_ids: bool
    # The version that the run was stored under, unless there was no truth yet.
    version: Uuid | None
    # Whether that version was made from the run's own truth, which another bundle may still hold.
    adopted: bool
    # For a run that was stored before any truth: the first version that came, if one had by the time of the push.
    first_version: Uuid | None = None


class RunRecord(msgspec.Struct, frozen=True):
    """The columns of `runs` that are the same in every store, and need no translating."""

    name: Name
    experiment: Name
    task: str
    examples: Count
    unanswered: Count
    pending: Count
    positive: str | None
    source: str | None
    truth_source: str | None
    digest: str | None
    signature: str | None
    test_set: str
    git_commit: str | None
    features: list[str]
    warnings: list[str]
    warning_codes: list[str]
    options: str
    layout: str
    prediction_layout: str | None
    estimated: bool = False
    needs_labels: str | None = None
    provenance: str | None = None


class RunManifest(Manifest, frozen=True, tag="run"):
    uuid: Uuid
    evaluated_at: Time
    ingested_at: Time
    tags: dict[str, str]
    truth: OnTestSet | None
    run: RunRecord
    author: str | None = None

    @property
    def key(self) -> Key:
        return run_key(self.uuid, self.truth)

    def table_names(self) -> tuple[set[str], set[str]]:
        if self.truth:
            return {PREDICTIONS}, {PREDICTIONS}
        return {tables.slices.name}, {*OWN_TABLES, PREDICTIONS}

    def check(self) -> None:
        run = self.run
        _require_task(run.task)
        schema = parsed(run.layout, RunSchema)
        msgspec.json.decode(run.options, type=dict)
        if self.truth or run.prediction_layout is not None:
            IngestOptions.parse(parsed(run.prediction_layout or "{}", PredictionLayout).options)
        has_examples = any(table.name in self.files for table in tables.OWN_ROWS if "position" in table.c)
        if schema.has_rows and run.examples and not (self.truth or has_examples):
            raise damaged("it lists no file of examples")


def run_key(run: str, truth: OnTestSet | None) -> Key:
    """An adopted run has left its own truth behind, and a bundle never changes, so it gets a second one."""
    return Key(ADOPTED, truth.version, run) if truth and truth.adopted and truth.version else Key(RUNS, run)


def _checksum(document: Mapping[str, Any]) -> str:
    rest = {key: value for key, value in document.items() if key != "checksum"}
    return hashlib.sha256(json.dumps(rest, sort_keys=True, separators=(",", ":")).encode()).hexdigest()


def signed(document: Mapping[str, Any]) -> bytes:
    return json.dumps({**document, "checksum": _checksum(document)}, indent=1).encode() + b"\n"


def encode(manifest: Manifest) -> bytes:
    return signed({"format": FORMAT, **msgspec.to_builtins(manifest)})


def decode(key: Key, content: bytes, kind: Any) -> Any:
    """The manifest of the bundle `key`, as the class `kind` or one of a union of them."""
    try:
        document = json.loads(content)
        version = msgspec.convert(document, dict).get("format")
        if isinstance(version, int) and version > FORMAT:
            raise BundleError(
                f"was written by a newer evalstore (format {version}; this one reads up to {FORMAT}). Upgrade "
                "evalstore."
            )
        if version not in range(1, FORMAT + 1) or document.get("checksum") != _checksum(document):
            raise damaged("its manifest doesn't match its checksum")
        manifest: Manifest = msgspec.convert(document, kind)
        needed, allowed = manifest.table_names()
        if manifest.key != key or not needed <= manifest.files.keys() <= allowed:
            raise damaged("its manifest is not that of this bundle")
        manifest.check()
        for value in msgspec.structs.astuple(manifest):
            if isinstance(value, datetime):
                value.astimezone(UTC)  # The first and last hours of the calendar have no time in UTC.
    except BundleError:
        raise
    except (ValueError, TypeError, OverflowError, RecursionError, msgspec.MsgspecError, EvalstoreError) as error:
        raise damaged(f"its manifest can't be read ({getattr(error, 'template', error)})") from error
    return manifest
