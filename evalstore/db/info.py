"""Facts about the store itself, such as its id, and UUIDs that every store derives alike."""

import json
import uuid

import msgspec
import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session


def read_info(session: Session, key: str) -> str | None:
    row = session.first(sa.select(tables.info.c.value).where(tables.info.c.key == key))
    return None if row is None else str(row.value)


def write_info(session: Session, key: str, value: object) -> None:
    session.run(sa.delete(tables.info).where(tables.info.c.key == key))
    session.insert_row(tables.info, key=key, value=str(value))


_NAMESPACE = uuid.UUID("6f1d3b0e-52c7-4b8e-9a55-0c3f7e2d41a9")


def derived_uuid(*parts: object) -> str:
    """The same in every store that holds the same thing."""
    return str(uuid.uuid5(_NAMESPACE, json.dumps(msgspec.to_builtins(parts))))


def next_run_id(session: Session) -> int:
    """Counts on from the last id given out, so that a deleted run's id never returns."""
    run_id = int(read_info(session, "last_run_id") or 0) + 1
    write_info(session, "last_run_id", run_id)
    return run_id
