"""All that evalstore knows of format 0001: what its upgrade mends, and what format 0002 had left as it was.

That format was written through DuckDB's log. Replaying a log that a kill cut short brings back a large insert without
the rest of its transaction, and the next run was then given the same id.
"""

import hashlib
import json
import logging
import re
from typing import Any

from evalstore.db.dialect import literal
from evalstore.db.info import derived_uuid, read_info
from evalstore.db.session import Session
from evalstore.text.wording import plural

log = logging.getLogger("evalstore")

_EXAMPLES = {"plain_examples": "1", "label_examples": "coalesce(copies, 1)", "item_examples": "coalesce(copies, 1)"}
# What no two rows of one run share, and the columns that name a class or a slice.
_SUMMARIES = {
    "classes": ("code", "0", "0"),
    "slices": ("slice_id", "0", "0"),
    "label_cells": ("cell", "truth", "0"),
    "confusion": ("slice_id, truth, prediction", "truth", "slice_id"),
    "class_counts": ("slice_id, code", "code", "slice_id"),
    "example_counts": ("slice_id, tp, fp, fn, tn", "0", "slice_id"),
    "stored_values": ("slice_id, metric, code", "code", "slice_id"),
    "spreads": ("metric, code", "code", "0"),
}


def _rows(session: Session, query: str) -> list[tuple[Any, ...]]:
    with session.driver() as driver:
        return list(driver.execute(query).fetchall())


def _own_table(task: str, features: list[str], layout: dict[str, Any]) -> str | None:
    if not layout["has_rows"]:
        return None
    if task != "single-label":
        return "item_examples"
    extras = layout["weighted"] or layout["counted"] or layout["kept"] or {"scores", "confidence"} & set(features)
    return "label_examples" if extras else "plain_examples"


def _with_mixed_summaries(session: Session) -> set[int]:
    """Nothing says how many rows a run's summaries should have, so these can't be mended."""
    found: set[int] = set()
    for table, (key, code, slice_id) in _SUMMARIES.items():
        query = f"""
            SELECT run_id FROM {table} AS t GROUP BY run_id HAVING count(*) > count(DISTINCT row({key}))
                OR max({code}) > (SELECT max(code) FROM classes WHERE run_id = t.run_id)
                OR max({slice_id}) > (SELECT max(slice_id) FROM slices WHERE run_id = t.run_id)
        """
        found |= {run_id for (run_id,) in _rows(session, query)}
    return found


def _keep_last_rows(session: Session, table: str, run_id: int, examples: int) -> bool:
    """A run's own rows were stored after the dead ones. Says whether the rows that are left give the run's counts."""
    copies, ours = _EXAMPLES[table], f"{table} WHERE run_id = {run_id}"
    session.run(f"""
        DELETE FROM {ours} AND rowid IN (
            SELECT rowid FROM {ours} QUALIFY sum({copies}) OVER (ORDER BY rowid DESC) > {examples})
    """)
    if table == "item_examples":
        sums = (
            f"""abs((SELECT sum(len({items}) * {copies} * coalesce(weight, 1)) FROM {ours}) - sum({count}))
                <= 1e-9 * sum({count})"""
            for items, count in (("hits", "tp"), ("extras", "fp"), ("misses", "fn"))
        )
        agrees = f"SELECT {' AND '.join(sums)} FROM class_counts WHERE run_id = {run_id} AND slice_id = 0"
    else:
        agrees = f"""
            SELECT count(*) = 0 FROM (
                SELECT truth, prediction, n FROM confusion WHERE run_id = {run_id} AND slice_id = 0
                EXCEPT SELECT truth, prediction, sum({copies}) FROM {table} JOIN label_cells USING (run_id, cell)
                WHERE run_id = {run_id} GROUP BY ALL)
        """
    whole = f"SELECT sum({copies}) = {examples} AND count(*) = count(DISTINCT position) AND ({agrees}) FROM {ours}"
    return bool(_rows(session, whole)[0][0])


def _set_aside(session: Session, run_id: int) -> None:
    """Leave only the run's name, so that asking for it says what happened. A batch takes its file again."""
    for table in (*_EXAMPLES, *_SUMMARIES):
        session.run(f"DELETE FROM {table} WHERE run_id = {run_id}")
    session.run(f"""
        DELETE FROM batch_files WHERE ingested_as = {run_id};
        UPDATE runs SET signature = NULL, layout = json_merge_patch(layout, '{{"damaged": true}}')
        WHERE run_id = {run_id}
    """)


def _remove_dead_rows(session: Session) -> None:
    for table in (*_EXAMPLES, *_SUMMARIES):
        session.run(f"DELETE FROM {table} WHERE run_id NOT IN (SELECT run_id FROM runs)")
    damaged = _with_mixed_summaries(session)
    held = {
        table: dict(_rows(session, f"SELECT run_id, sum({copies}) FROM {table} GROUP BY run_id"))
        for table, copies in _EXAMPLES.items()
    }
    runs = _rows(session, "SELECT run_id, name, examples, task, features, layout FROM runs ORDER BY run_id")
    for run_id, name, examples, task, features, layout in runs:
        own = _own_table(task, features, json.loads(layout))
        for table in _EXAMPLES:
            if table != own and run_id in held[table]:
                session.run(f"DELETE FROM {table} WHERE run_id = {run_id}")
        surplus = held[own].get(run_id, 0) - examples if own else 0
        if run_id in damaged or (own and surplus > 0 and not _keep_last_rows(session, own, run_id, examples)):
            _set_aside(session, run_id)
            message = "%s @%d is mixed with rows of an ingest that was killed, and can't be used. Ingest it again."
            log.warning(message, name, run_id, extra={"code": "damaged_run"})
        elif surplus > 0:
            message = (
                "%s @%d held %s of an ingest that was killed, which were taken out. "
                "Repeat any export, comparison or check that was made of it."
            )
            log.warning(message, name, run_id, plural(surplus, "example"), extra={"code": "repaired_run"})


def with_kinds(rules: str) -> str:
    """A check's rules, which had no kinds. Their wording was fixed, and tells them. Bundles may hold such rules."""

    def kind(rule: dict[str, Any]) -> str:
        if re.search(r" [<>]= \S+$", rule["rule"]):
            return "limit"
        if rule["rule"] == "baseline":
            return "skipped"
        return "tolerated" if ", within the tolerance of " in rule["reason"] else "baseline"

    return json.dumps([rule if "kind" in rule else rule | {"kind": kind(rule)} for rule in json.loads(rules)])


def _supersede_rewritten(session: Session) -> None:
    """A batch let a rewritten file's earlier runs stand, and kept no stamp or time of its files."""
    session.run("""
        UPDATE runs SET superseded_at = later.ingested_at, superseded_by = later.uuid
        FROM runs AS later JOIN batch_files ON ingested_as = later.run_id AND stamp IS NULL
        WHERE runs.superseded_at IS NULL AND later.superseded_at IS NULL AND runs.run_id < later.run_id
            AND (runs.experiment, runs.name, runs.source, runs.evaluated_at)
                = (later.experiment, later.name, later.source, later.evaluated_at);
        UPDATE batch_files SET stamp = coalesce(stamp, ''), seen_at = coalesce(seen_at, TIMESTAMP '1970-01-01')
    """)


def _record_deleted_runs(session: Session) -> None:
    """Nothing was kept of a deleted run, which a check or a batch may still name."""
    store_id, last = read_info(session, "store_id"), int(read_info(session, "last_run_id") or 0)
    held = {run_id for (run_id,) in _rows(session, "SELECT run_id FROM runs UNION SELECT id FROM absent_runs")}
    for run_id in sorted(set(range(1, last + 1)) - held):
        session.run(f"INSERT INTO absent_runs VALUES ({run_id}, '{derived_uuid('deleted', store_id, run_id)}', true)")


def mend(session: Session, revision: str) -> None:
    """After the migrations, for a store that was in `revision`."""
    if revision == "0001":
        _remove_dead_rows(session)
    if revision <= "0002":
        _supersede_rewritten(session)
        _record_deleted_runs(session)
        for check_id, rules in _rows(session, """SELECT check_id, rules FROM checks WHERE rules NOT LIKE '%"kind"%'"""):
            session.run(f"UPDATE checks SET rules = {literal(with_kinds(rules))} WHERE check_id = {check_id}")


def was_signed_with(session: Session, run_id: int, truth_digest: str) -> bool:
    """A batch kept no digest of its truth file, but signed each run with it. Only the file itself can show a match."""
    ((digest, options, signature),) = _rows(
        session, f"SELECT digest, options, signature FROM runs WHERE run_id = {run_id}"
    )
    return bool(hashlib.sha256(repr([digest, truth_digest, options]).encode()).hexdigest() == signature)
