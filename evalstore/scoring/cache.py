"""The summaries that are stored beside a run's rows, so that most questions never read the rows.

Those behind the SQL views are written with the run. Any other value is worked out when it is first asked for, and
then kept. All of them follow from the rows, so whoever changes a run's truth deletes them and calls `summarise`.
"""

from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation, among, constant
from evalstore.metrics.names import MetricSpec
from evalstore.metrics.queries import stored_name
from evalstore.scoring.datasets import whole_of
from evalstore.tasks import summaries


def stored_values(session: Session, runs: Sequence[StoredRun], specs: Sequence[MetricSpec]) -> Relation:
    """The table of that name, with the values that `specs` need and `runs` lack, such as those of a newer metric."""
    table = tables.stored_values
    wanted = {name: spec for spec in specs if (name := stored_name(spec))}
    if not wanted:
        return table
    held = sa.select(table.c.run_id, table.c.metric).distinct().where(among(table.c.run_id, (run.id for run in runs)))
    present = {tuple(row) for row in session.rows(held.where(table.c.metric.in_(list(wanted))))}
    added: sa.TableClause | None = None
    lasting = False
    for run in {run.id: run for run in runs}.values():
        lacking = {
            name: spec
            for spec in specs
            if (name := stored_name(spec)) and (run.id, name) not in present and spec.applies(run.capabilities)
        }
        if not (lacking and run.run.examples):
            continue
        lasting = lasting or any(spec.costs is None for spec in lacking.values())
        slices = tables.rows_of(tables.slices, run.id)
        query = summaries.stored_values(session, whole_of(session, run), slices, list(lacking.values()))
        assert query is not None
        rows = sa.select(constant(run.id).label("run_id"), query.subquery())
        if added is None:
            added = session.stage(rows)
        else:
            session.insert(added, rows)
    if added is None:
        return table
    # A value that follows from a table of costs is not the run's own.
    passing = [spec.name for spec in specs if spec.costs is not None]
    if lasting and session.count(added):
        session.keep(table, sa.select(added).where(added.c.metric.not_in(passing)).subquery() if passing else added)
    return sa.union_all(sa.select(table), sa.select(added)).subquery()
