"""From matched rows to the examples that are scored. These queries run on DuckDB and on Spark."""

from dataclasses import replace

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


def _standard_fields(aligned: Aligned, *, has_gaps: bool) -> dict[str, Expr]:
    """The fields that every task's rows have."""
    rows, schema = aligned.rows, aligned.schema
    position: Expr = rows.c.truth_place
    if has_gaps and schema.has_rows and not (schema.has_ids or aligned.fixed_places):
        position = f.row_number().over(order_by=rows.c.truth_place) - constant(1)
    fields = {
        "position": position,
        "example_id": rows.c.get("example_id", sa.cast(sa.null(), sa.String)),
        "weight": rows.c.get("weight", double(sa.null())),
        "copies": sa.cast(rows.c.get("copies", sa.null()), sa.BigInteger),
    }
    if schema.cluster:
        fields["cluster"] = f.coalesce(rows.c.get("cluster"), fields["example_id"])
    if schema.repeat:
        fields["position"] = f.row_number().over(order_by=[rows.c.truth_place, rows.c.repeat]) - constant(1)
        fields["example_id"] = f.concat(rows.c.example_id, REPEAT_MARK, rows.c.repeat)
        if schema.has_content:
            fields["content"] = f.concat(rows.c.content, REPEAT_MARK, rows.c.repeat)
    return fields | {column.name: f.coalesce(column, "") for column in rows.c if column.name.startswith("slice")}


def select_examples(
    matched: Aligned, options: IngestOptions, rules: MatchRules, *, with_pending: bool = False
) -> Aligned:
    """Leave out ignored, unlabelled and weightless rows, and give the rest their positions.

    `with_pending`, the rows of a partial run that have no truth yet stay, with a null one.
    """
    every = aligned = _without_ignored(matched, options, rules)
    if options.partial:
        waits = trimmed(every.rows.c.truth).is_(None)
        pending = every.engine.one(sa.select(f.count(when(waits, constant(1)))))[0]
        aligned = replace(
            every, rows=sa.select(every.rows).where(~waits).subquery(), pending=pending, may_be_empty=True
        )
    check_amounts(aligned)
    check_measures(aligned)
    check_clusters(aligned)
    rows, warnings = aligned.rows, aligned.warnings
    amounts = [rows.c[key] for key in ("weight", "copies") if key in rows.c]
    has_weight = sa.and_(sa.true(), *(amount > constant(0) for amount in amounts))
    is_unlabelled = sa.and_(has_weight, trimmed(rows.c.truth).is_(None))
    is_wanted = sa.and_(has_weight, trimmed(rows.c.truth).is_not(None))
    if matched.size and rows is matched.rows and not amounts:
        size, unlabelled, wanted = matched.size, 0, matched.size
    else:
        counts = (f.count(when(condition, constant(1))) for condition in (is_unlabelled, is_wanted))
        size, unlabelled, wanted = aligned.engine.one(sa.select(f.count(), *counts))
    if unlabelled and not options.skip_unlabelled:
        first = aligned.find(is_unlabelled)
        assert first is not None
        raise EvalstoreError(
            f"{aligned.at(first, 'truth')}, has an empty truth ({plural(unlabelled, 'such row')} in all). Fill "
            f"it in, or leave such rows out with {flag('--skip-unlabelled')}."
        )
    if not (wanted or aligned.may_be_empty):
        raise EvalstoreError(f"{aligned.run.name} has no {rules.unit} left with a truth and a weight above 0.")
    if unlabelled:
        warnings.append(Note("unlabelled_rows", f"Left out {plural(unlabelled, rules.unit)} with no truth."))

    is_kept = is_wanted if wanted < size else sa.true()
    if with_pending and aligned.pending:
        truth = when(trimmed(every.rows.c.truth).is_not(None), every.rows.c.truth).label("truth")
        rows = sa.select(*(column for column in every.rows.c if column.name != "truth"), truth).subquery()
        # A pending example's weight may come with its label.
        is_kept = sa.and_(sa.true(), *(f.coalesce(rows.c[amount.name] > constant(0), sa.true()) for amount in amounts))
        aligned = replace(aligned, rows=rows)
    standard = _standard_fields(aligned, has_gaps=aligned.gaps or wanted < size)
    replaced = (*standard, "state", "frame_index", "weight_text", "copies_text")
    rest = [column for column in rows.c if column.name not in replaced]
    final = sa.select(*(value.label(name) for name, value in standard.items()), *rest)
    return replace(aligned, rows=final.where(is_kept).subquery(), size=wanted)
