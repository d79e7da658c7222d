"""Labels that were asked for where two runs disagree, without `sample` to record it.

Either run alone shows no sign of that, and its estimate would be that of its hardest examples.
"""

import itertools
import math
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import Relation, among, constant, f, when
from evalstore.tasks import TASKS
from evalstore.testsets import versions
from evalstore.testsets.examples import DRAWN, TRUTH, values_of
from evalstore.testsets.sources import FIRST
from evalstore.testsets.versions import Settings, StoredTestSet

_MOST_RUNS = 6
# Disagreements must be labelled this many times as often as the rest, and so many standard errors beyond chance.
_RATIO, _DEVIATIONS = 1.5, 3.5


def _answers(run: StoredRun) -> Relation:
    """Each example's answer as it was read, which is enough to tell whether two runs differ."""
    rows = tables.rows_of(tables.predictions, run.id)
    top, is_lone = f.list_max(rows.c.scores), f.len(rows.c.scores) == constant(1)
    by_score = when(is_lone, sa.cast(top >= constant(0.5), sa.Integer), f.list_position(rows.c.scores, top))
    answer = f.min(f.coalesce(rows.c.prediction, sa.cast(by_score, sa.String))).label("answer")
    return sa.select(rows.c.number, answer).group_by(rows.c.number).subquery()


def _overlapping(session: Session, runs: Sequence[StoredRun]) -> list[tuple[StoredRun, StoredRun]]:
    """Pairs of the newest runs whose examples lie in the same range. Nights of a series have none."""
    answers = tables.predictions.c
    ends = sa.select(answers.run_id, f.min(answers.number), f.max(answers.number)).group_by(answers.run_id)
    span = {row[0]: row[1:] for row in session.rows(ends.where(among(answers.run_id, (run.id for run in runs))))}
    pairs = itertools.combinations([run for run in runs if run.id in span], 2)
    return [(a, b) for a, b in pairs if max(span[a.id][0], span[b.id][0]) < min(span[a.id][1], span[b.id][1])]


def _surplus(session: Session, test_set: StoredTestSet, differs: Relation) -> float:
    """In standard errors, how many more labels the disagreements have than their groups' rates would give them."""
    fields = [TRUTH, *test_set.groupings]
    values = values_of(test_set, fields, sa.select(differs.c.number)).subquery()
    is_labelled = f.count(values.c.value).filter(values.c.field == TRUTH).label("labelled")
    group = f.list_sort(f.list(f.concat(values.c.field, values.c.value)).filter(values.c.field != TRUTH)).label("part")
    each = sa.select(differs, is_labelled, group).select_from(
        differs.outerjoin(values, values.c.number == differs.c.number)
    )
    rows = each.group_by(*differs.c).subquery()
    counts = (
        f.count(),
        f.sum(rows.c.labelled),
        f.count().filter(rows.c.differs),
        f.count().filter(rows.c.differs, rows.c.labelled > 0),
    )
    seen = expected = variance = 0.0
    for size, labels, differing, both in session.rows(sa.select(*counts).group_by(rows.c.part)):
        seen, expected = seen + both, expected + labels * differing / size
        variance += labels * differing * (size - labels) * (size - differing) / size**3
    is_marked = variance and (seen > _RATIO * expected or seen - expected > 2 * _DEVIATIONS * math.sqrt(variance))
    return (seen - expected) / math.sqrt(variance) if is_marked else 0.0


def note_selection(session: Session, test_set: StoredTestSet, runs: Sequence[StoredRun]) -> bool:
    """Group the examples by the two runs' disagreement, if labels favour it. The caller then rescores the runs.

    The grouping joins the newest version. It follows from runs and labels, so every store finds it for itself.
    """
    partial = [run for run in runs if run.run.pending and not run.run.superseded][-_MOST_RUNS:]
    if len(partial) < 2 or not (test_set.examples and TASKS[test_set.task].is_estimable):
        return False
    found = []
    for pair in _overlapping(session, partial):
        first, second = map(_answers, pair)
        differs = sa.select(first.c.number, first.c.answer.is_distinct_from(second.c.answer).label("differs"))
        staged = session.stage(differs.where(first.c.number == second.c.number))
        field = DRAWN + "+".join(sorted(run.run.uuid[:8] for run in pair))
        found += [] if field in test_set.groupings else [(_surplus(session, test_set, staged), field, staged)]
    surplus, field, rows = max(found, key=lambda it: it[:2], default=(0.0, "", tables.predictions))
    if surplus < _DEVIATIONS:
        return False
    cells = {"test_set": test_set.name, "version": test_set.version, "field": field, "depth": FIRST}
    constants = (sa.literal(value).label(name) for name, value in cells.items())
    session.insert(
        tables.truth_values,
        sa.select(*constants, rows.c.number, sa.literal("differ").label("value")).where(rows.c.differs),
    )
    newest = versions.rows_of(session, test_set.name)[-1]
    settings = Settings.from_json(newest.settings).updated(Settings(groupings=(field,))).to_json()
    session.run(
        sa.update(tables.truth_versions).where(tables.truth_versions.c.uuid == newest.uuid).values(settings=settings)
    )
    return True
