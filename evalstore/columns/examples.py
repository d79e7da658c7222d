"""From matched rows to the examples that are scored. These queries run on DuckDB and on Spark."""

from dataclasses import replace
from typing import NamedTuple

import sqlalchemy as sa

from evalstore.columns import answers
from evalstore.columns.extras import check_amounts, check_clusters, check_measures
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned, MatchRules
from evalstore.db.sql import Expr, constant, double, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural

# An example that is one repeat of an id is known by both, as in "q7 #2".
REPEAT_MARK = " #"


def _without_pending(aligned: Aligned) -> Aligned:
    rows = aligned.rows
    waits = trimmed(rows.c.truth).is_(None)
    pending = aligned.engine.one(sa.select(f.count(when(waits, constant(1)))))[0]
    return replace(aligned, rows=sa.select(rows).where(~waits).subquery(), pending=pending, may_be_empty=True)


def _without_ignored(aligned: Aligned, options: IngestOptions, rules: MatchRules) -> Aligned:
    rows, truth = aligned.rows, aligned.rows.c.truth
    if rules.one_label and (options.map or options.ignore_label):
        kept = answers.with_columns(rows, truth=answers.mapped(truth, options)).where(
            ~answers.is_ignored(truth, options)
        )
        return replace(aligned, rows=kept.subquery(), gaps=aligned.gaps or bool(options.ignore_label))
    unjudged = f.coalesce(f.regexp_full_match(truth, rules.unjudged), sa.false())
    if rules.unjudged is None or (first := aligned.find(unjudged)) is None:
        return aligned
    count = aligned.engine.one(sa.select(f.count(truth)).where(unjudged))[0]
    text = f"Left out {plural(count, rules.unit)} with no judgement, as in {aligned.at(first, 'truth')}."
    aligned.warnings.append(Note("unjudged_queries", text))
    return replace(aligned, rows=sa.select(rows).where(~unjudged).subquery(), gaps=True)


class _Counts(NamedTuple):
    size: int
    unlabelled: int
    wanted: int


def _count(aligned: Aligned, counts: Expr, rules: MatchRules) -> _Counts:
    rows = aligned.rows
    truth, size = rows.c.truth, constant(1)
    if rules.one_label:
        # There are few labels, so each is looked at once.
        kinds = sa.select(truth, counts.label("counts")).subquery()
        groups = sa.select(kinds, f.count().label("size")).group_by(*kinds.c).subquery()
        truth, counts, size = groups.c
    labelled = trimmed(truth).is_not(None)
    sums = sa.select(f.sum(size), f.sum(when(counts & ~labelled, size)), f.sum(when(counts & labelled, size)))
    return _Counts(*(int(total or 0) for total in aligned.engine.one(sums)))


def select_examples(matched: Aligned, options: IngestOptions, rules: MatchRules) -> Aligned:
    """Leave out ignored, unlabelled and weightless rows, and give the rest their positions."""
    aligned = _without_ignored(matched, options, rules)
    if options.partial:
        aligned = _without_pending(aligned)
    check_amounts(aligned)
    check_measures(aligned)
    check_clusters(aligned)
    rows, warnings = aligned.rows, aligned.warnings
    unlabelled = trimmed(rows.c.truth).is_(None)
    amounts = [rows.c[key] for key in ("weight", "copies") if key in rows.c]
    counts = sa.and_(sa.true(), *(amount > constant(0) for amount in amounts))
    wanted = sa.and_(counts, ~unlabelled)
    if matched.size and rows is matched.rows and not amounts:
        found = _Counts(matched.size, 0, matched.size)
    else:
        found = _count(aligned, counts, rules)
    if found.unlabelled and not options.skip_unlabelled:
        first = aligned.find(sa.and_(counts, unlabelled))
        assert first is not None
        raise EvalstoreError(
            f"{aligned.at(first, 'truth')}, has an empty truth ({plural(found.unlabelled, 'such row')} in all). Fill "
            f"it in, or leave such rows out with {flag('--skip-unlabelled')}."
        )
    if not (found.wanted or aligned.may_be_empty):
        raise EvalstoreError(f"{aligned.run.name} has no {rules.unit} left with a truth and a weight above 0.")
    if found.unlabelled:
        warnings.append(Note("unlabelled_rows", f"Left out {plural(found.unlabelled, rules.unit)} with no truth."))

    dropping = found.wanted < found.size
    position: Expr = rows.c.truth_place
    if (aligned.gaps or dropping) and not (aligned.schema.has_ids or aligned.fixed_places) and aligned.schema.has_rows:
        position = f.row_number().over(order_by=rows.c.truth_place) - constant(1)
    standard = {
        "position": position,
        "example_id": rows.c.get("example_id", sa.cast(sa.null(), sa.String)),
        "weight": rows.c.get("weight", double(sa.null())),
        "copies": sa.cast(rows.c.get("copies", sa.null()), sa.BigInteger),
    }
    if aligned.schema.cluster:
        standard["cluster"] = f.coalesce(rows.c.get("cluster"), standard["example_id"])
    if aligned.schema.repeat:
        standard["position"] = f.row_number().over(order_by=[rows.c.truth_place, rows.c.repeat]) - constant(1)
        standard["example_id"] = f.concat(rows.c.example_id, REPEAT_MARK, rows.c.repeat)
        if aligned.schema.has_content:
            standard["content"] = f.concat(rows.c.content, REPEAT_MARK, rows.c.repeat)
    standard |= {name: f.coalesce(rows.c[name], "") for name in rows.c.keys() if name.startswith("slice")}  # noqa: SIM118
    rest = [
        column
        for column in rows.c
        if column.name not in (*standard, "state", "frame_index", "weight_text", "copies_text")
    ]
    final = sa.select(*(value.label(name) for name, value in standard.items()), *rest)
    return replace(aligned, rows=(final.where(wanted) if dropping else final).subquery(), size=found.wanted)
