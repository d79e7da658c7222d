"""Updates that go against so much of a test set that they are more likely a mistake than corrections."""

import json
import math
from collections import Counter, defaultdict
from collections.abc import Mapping

import sqlalchemy as sa

from evalstore.db import tables
from evalstore.db.session import Session
from evalstore.db.sql import Relation, constant, f
from evalstore.errors import EvalstoreError
from evalstore.testsets.examples import TRUTH, ids_of, label_fields, values_by_id, values_of
from evalstore.testsets.sources import NEARLY_ALL
from evalstore.testsets.truth_file import TruthFile
from evalstore.testsets.versions import StoredTestSet, rows_of
from evalstore.text.flags import flag
from evalstore.text.wording import listing, plural, quoted, shorten

# An update is looked at if it changes this many labels, and stops if they are over this share of the test set.
_MANY, _LARGE_SHARE = 50, 0.25

# How many examples have each pair of labels.
LabelPairs = Mapping[tuple[str, str], int]


def kappa_of(pairs: LabelPairs) -> float:
    """Cohen's kappa, which is 1 where all the labels are the same."""
    size, sides = sum(pairs.values()), (Counter[str](), Counter[str]())
    for labels, count in pairs.items():
        for side, label in zip(sides, labels, strict=True):
            side[label] += count
    chance = sum(count * sides[1][label] for label, count in sides[0].items()) / size**2
    agreed = sum(count for (first, second), count in pairs.items() if first == second) / size
    return (agreed - chance) / (1 - chance) if chance < 1 else 1.0


def _is_chance(pairs: LabelPairs) -> bool:
    """By chance, kappa has a standard error of at most one over the root of the number of examples."""
    return kappa_of(pairs) <= 3 / math.sqrt(sum(pairs.values()))


def _changed(pairs: LabelPairs) -> int:
    return sum(count for (old, new), count in pairs.items() if old != new)


def _before_and_after(session: Session, file: TruthFile, before: StoredTestSet, after: StoredTestSet) -> Relation:
    """The `number` of each of the file's examples that had a truth, with that as `old`, and its `new` one."""
    ids = ids_of(after)
    numbers = sa.select(ids.c.number).where(ids.c.example_id.in_(sa.select(file.rows.c.example_id)))
    old, new = (values_of(side, [TRUTH], numbers).subquery() for side in (before, after))
    query = sa.select(old.c.number, old.c.value.label("old"), new.c.value.label("new"))
    query = query.join_from(old, new, old.c.number == new.c.number)
    return session.stage(query.where(old.c.value.is_not(None), new.c.value.is_not(None)))


def _contradicted_source(session: Session, labels: Relation, test_set: StoredTestSet) -> LabelPairs | None:
    """The labels of an earlier source's examples, if the update covers most of them and agrees only by chance."""
    stored = tables.truth_values.c
    source = f.coalesce(stored.source, sa.cast(stored.version, sa.String)).label("source")
    own = (stored.test_set == test_set.name, stored.version <= constant(test_set.version))
    given = sa.select(source, stored.number).where(*own, stored.field.in_(label_fields(test_set.settings)))
    rows = given.distinct().subquery()
    keys = (rows.c.source, labels.c.old, labels.c.new)
    query = sa.select(*keys, f.count()).select_from(rows.outerjoin(labels, labels.c.number == rows.c.number))
    by_source, uncovered = defaultdict[str, dict[tuple[str, str], int]](dict), Counter[str]()
    for name, old, new, count in session.rows(query.group_by(*keys).order_by(rows.c.source)):
        if old is None:
            uncovered[name] = count
        else:
            by_source[name][old, new] = count
    for name, pairs in by_source.items():
        # A few corrections that are themselves corrected say nothing about the rest of the update.
        if 2 * _changed(pairs) >= _MANY and sum(pairs.values()) > uncovered[name] and _is_chance(pairs):
            return pairs
    return None


def _likely_cause(pairs: LabelPairs, test_set: StoredTestSet) -> str:
    usual = {old: new for (old, new), _ in sorted(pairs.items(), key=lambda item: (item[1], item[0]))}
    recoded = {(old, new): count for (old, new), count in pairs.items() if old != new and usual[old] == new}
    size = sum(pairs.values())
    follows_a_rule = sum(pairs[pair] for pair in usual.items()) >= NEARLY_ALL * size > len(usual)
    if follows_a_rule and sum(recoded.values()) >= NEARLY_ALL * _changed(pairs) and _changed(pairs) > 2 * len(recoded):
        shown = listing((f"{quoted(new)} where the test set has {quoted(old)}" for old, new in sorted(recoded)), 3)
        return f"The classes seem to be named differently: it has {shown}. {flag('--map', 'FROM=TO')} renames them."
    if not _is_chance(pairs):
        return f"They may be a second opinion, which {flag('--rater')} or {flag('--judge')} keeps beside the first."
    cause = "its ids mean other examples, as when they start again each night. Each example needs an id of its own"
    cause = cause if test_set.has_ids else "its rows are in another order, or are other examples"
    return f"It agrees with those labels no better than chance, so probably {cause}."


def _refusal(file: TruthFile, test_set: StoredTestSet, changed: int, cause: str) -> EvalstoreError:
    return EvalstoreError(
        f"{file.name} would change {plural(changed, 'label')} of the {test_set.examples:,} in {test_set}, so nothing "
        f"was stored. {cause} If the changes are meant, give {flag('--overwrite')} to `evalstore truth`."
    )


def refuse_wholesale(
    session: Session, file: TruthFile, before: StoredTestSet, after: StoredTestSet, changed: int
) -> None:
    """Inside the transaction that has stored the version `after`, which `changed` so many truths."""
    if changed < _MANY:
        return
    labels = _before_and_after(session, file, before, after)
    pairs = _contradicted_source(session, labels, before)
    if pairs is None and changed > _LARGE_SHARE * before.examples:
        counts = sa.select(labels.c.old, labels.c.new, f.count()).group_by(labels.c.old, labels.c.new)
        pairs = {(old, new): count for old, new, count in session.rows(counts)}
    if pairs is not None:
        raise _refusal(file, before, changed, _likely_cause(pairs, before))


def refuse_unmapped(session: Session, file: TruthFile, test_set: StoredTestSet, changes: Relation) -> None:
    """Stop where `changes` turn labels back into what `--map` renamed when this file or its original was read."""
    rows, size = rows_of(session, test_set.name), session.count(file.rows)
    own = [row for row in rows if file.source and row.source == file.source]
    earlier = own or [row for row in rows if row.label_map and size >= NEARLY_ALL * row.examples]
    renames = json.loads(earlier[-1].label_map or "{}") if earlier else {}
    dropped = {old: new for old, new in renames.items() if old not in file.label_map and old != new}
    if not dropped or TRUTH not in file.values:
        return
    ids, held = ids_of(test_set), values_of(test_set, label_fields(test_set.settings)).subquery()
    undoes = sa.or_(*(f.contains(changes.c.value, old) & f.contains(held.c.value, new) for old, new in dropped.items()))
    both = changes.join(ids, ids.c.example_id == changes.c.example_id)
    both = both.join(held, sa.and_(held.c.number == ids.c.number, held.c.field == changes.c.field))
    changed = session.one(sa.select(f.count()).select_from(both).where(undoes))[0]
    unmapped = session.one(
        sa.select(f.count()).where(sa.or_(*(f.contains(file.values[TRUTH], old) for old in dropped)))
    )[0]
    if changed and (own or 2 * changed > unmapped):
        shown = listing((flag("--map", shorten(f"{old}={new}", 40)) for old, new in dropped.items()), 5)
        raise _refusal(file, test_set, changed, f"It was last read with {shown}. Give that again.")


def refuse_unattributed(session: Session, file: TruthFile, test_set: StoredTestSet, changes: Relation) -> None:
    """Stop where a rater's or a judge's labels would become rulings, and where their sentences have other words."""
    settings, stored, ids = test_set.settings, tables.truth_values.c, ids_of(test_set)
    if file.label_field is not None:
        stated, held = file.stated().subquery(), values_by_id(test_set, settings.details)
        same = (
            held.c.example_id == stated.c.example_id,
            held.c.field == stated.c.field,
            held.c.value != stated.c.value,
        )
        if found := session.first(sa.select(stated).where(*same).order_by(stated.c.place)):
            raise EvalstoreError(
                f"{file.name} has other {found.field.removeprefix('true_')} for {quoted(found.example_id)} than "
                f"{test_set}, so its labels can't be set beside the others'."
            )
    if file.label_field is not None or not (settings.raters or settings.judges):
        return
    same = (ids.c.example_id == changes.c.example_id, stored.number == ids.c.number, stored.test_set == test_set.name)
    counts = f.count(), f.count().filter(stored.value == changes.c.value), f.bool_or(file.is_own(stored.source))
    query = sa.select(stored.field, *counts).where(
        *same, changes.c.field == TRUTH, stored.field.in_(label_fields(settings)[1:])
    )
    for field, shared, alike, is_own in session.rows(query.group_by(stored.field).order_by(stored.field)):
        kind, _, name = field.partition(":")
        if alike == shared and (is_own or (kind == "judge" and shared >= _MANY and file.original is None)):
            raise EvalstoreError(
                f"{file.name} holds the labels of the {kind} {quoted(name)}, and they would become people's rulings. "
                f"Give {flag(f'--{kind}', name)} or, if they are rulings now, {flag('--overwrite')}."
            )
