"""Score columns: which they are, whose they are, and whether they are probabilities."""

import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.staging import Aligned
from evalstore.columns.table import Column, Engine, Table
from evalstore.db.catalog import RunSchema
from evalstore.db.session import Session
from evalstore.db.sql import Expr, constant, each, f, is_finite, only, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.metrics.registry import Capability
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import NUMBER, clean, digit_key
from evalstore.text.wording import plural, quoted, quoted_listing

# Probabilities that were rounded to two decimals can miss 1 by this much for each class.
_ROUNDING = 0.005
_SCORE_NAME = re.compile(r"(^|_)(scores?|probs?|proba\w*|conf(idence)?|logits?)(_|$)")
_AMOUNT_NAMES = {flag("--weight"): ("weight", "sample_weight"), flag("--count"): ("count", "n", "freq", "frequency")}


@dataclass(frozen=True)
class Scores:
    """`names` are the classes that the scores are named after; a list's are not known until it has been read."""

    columns: Sequence[Column]
    names: Sequence[str] | None
    # Whether the names have been through --map already.
    are_labels: bool = False

    @property
    def fields(self) -> dict[str, Expr]:
        """`scores`, and `bad_score`: the text of the first one that is no finite number."""
        if self.names is None:
            (column,) = self.columns
            values = column.typed_numbers
            if values is None:
                values = each(lists.texts_in(column.text), lambda text: sa.try_cast(text, sa.Double))
            fine = f.len(only(values, lambda value: ~is_finite(value))) == constant(0)
            return {"scores": values, "bad_score": when(~f.coalesce(fine, sa.false()), f.coalesce(column.text, ""))}
        numbers = [column.number for column in self.columns]
        bad = (when(~is_finite(column.number), f.coalesce(trimmed(column.text), "")) for column in self.columns)
        return {"scores": f.list_value(*numbers), "bad_score": f.coalesce(*bad, sa.null())}


def _holds_lists(engine: Engine, table: Table, column: Column) -> bool:
    if column.typed_numbers is not None:
        return True
    return any(text[0] == "[" for text in table.first_values(engine, column.text)[0])


def _is_score_matrix(engine: Engine, table: Table) -> bool:
    """Whether a file with no header holds rows of fractions, which can be nothing but a score for each class."""
    (texts,) = table.first_values(engine, table.columns[0].text)
    return any(text[0] == "[" and re.search(r"\d\.\d*[1-9]|\de-\d", text) for text in texts)


def find(session: Engine, table: Table, options: IngestOptions, taken: Sequence[Column | None]) -> Scores | None:
    wanted = options.score or ((options.confidence,) if options.confidence else ())
    named_by = flag("--score") if options.score else flag("--confidence")
    if table.headless and (wanted or _is_score_matrix(session, table)):
        found = [("", table.columns[0])]
    else:
        found = []
        for name in wanted:
            if name.endswith("*") and roles.lookup(table, name) is None:
                found += roles.matching(table, name, named_by, [*taken, *roles.assigned(table, options)])
            else:
                found.append(((column := roles.named(table, name, named_by)).name, column))
    if not found:
        if flags := [options.flag(name) for name in ("threshold", "logits") if options.is_set(name)]:
            raise EvalstoreError(f"{flags[0]} needs scores. Name their column with {flag('--score')}.")
        return None
    columns = [column for _, column in found]
    if len(columns) == 1 and not options.confidence and _holds_lists(session, table, columns[0]):
        return Scores(columns, None)
    return Scores(columns, [name for name, _ in found])


def check(aligned: Aligned, scores: Scores, may_lack: Expr) -> tuple[Aligned, int]:
    """Refuse scores that are no numbers. Returns the rows, with no scores where they `may_lack` them, and the width."""
    rows = aligned.rows
    none_given = sa.and_(rows.c.bad_score == "", f.coalesce(f.list_count(rows.c.scores), constant(0)) == constant(0))
    lacking = f.coalesce(sa.and_(may_lack, none_given), sa.false())
    if bad := aligned.find(sa.and_(rows.c.bad_score.is_not(None), ~lacking)):
        what = f"the score {quoted(bad.bad_score)}" if bad.bad_score else "an empty or NaN score"
        raise EvalstoreError(f"{aligned.at(bad)}, has {what}. It must be a finite number.")
    rest = (column for column in rows.c if column.name not in ("scores", "bad_score"))
    # A condition on the lists copies them for every later query, so there is none where no example needs it.
    given = when(~lacking, rows.c.scores) if aligned.find(lacking) else rows.c.scores
    rows = sa.select(*rest, given.label("scores")).subquery()
    aligned = replace(aligned, rows=rows)
    if scores.names is not None:
        return aligned, len(scores.names)
    first = aligned.find(rows.c.scores.is_not(None))
    if first is None or not first.scores:
        raise EvalstoreError(f"{aligned.run.name} has no scores in {quoted(scores.columns[0].name)}.")
    if bad := aligned.find(f.len(rows.c.scores) != constant(len(first.scores))):
        raise EvalstoreError(
            f"{aligned.at(bad)}, has {plural(len(bad.scores), 'score')} where the first row has {len(first.scores)}. "
            "Every row needs one for each class."
        )
    return aligned, len(first.scores)


def class_names(scores: Scores, width: int, true: Collection[str], options: IngestOptions, name: str) -> list[str]:
    """The class of each of several scores. Every true class must have one."""

    spelled = {digit_key(text): text for text in sorted(true)}
    folded = {found.casefold(): text for found, text in spelled.items()}
    if scores.names is None:
        ways = [[str(index) for index in range(width)]]
    else:
        # p_cat and p_dog are named after their classes too.
        shared = re.match(r".*[\W_]|[A-Za-z]*", os.path.commonprefix(list(scores.names)), re.DOTALL)  # noqa: RUF071
        ways = [list(scores.names), [text[shared.end() if shared else 0 :] for text in scores.names]]
    if options.classes:
        if len(options.classes) != width:
            raise EvalstoreError(
                f"{name} has {width} scores a row, but {flag('--class')} names {len(options.classes)} classes."
            )
        # Columns that are named after the classes keep their names, whatever the order of --class.
        named = [
            way for way in ways if scores.names and set(map(digit_key, way)) == set(map(digit_key, options.classes))
        ]
        ways = named or [list(options.classes)]
    renaming = replace(options, map={}) if scores.are_labels else options.for_predictions
    for way in ([answers.mapped_label(text, renaming) for text in way] for way in ways):
        # A header's case is free, unless the truth has labels that differ in nothing else.
        names = [spelled.get(digit_key(text)) or folded.get(digit_key(text).casefold(), text) for text in way]
        covered = {digit_key(text).casefold() if options.ignore_case else digit_key(text) for text in names}
        lacking = [text for k, text in spelled.items() if (k.casefold() if options.ignore_case else k) not in covered]
        if not lacking and len(covered) == width and all(map(clean, names)):
            return names
    raise EvalstoreError(
        f"{name}: the scores are for {quoted_listing(ways[0])}, but the truth has "
        f"{quoted_listing(lacking or spelled)}. Each class needs one score: name the columns after the classes, or "
        f"list the classes in order with {flag('--class')}."
    )


def assess(
    aligned: Aligned, codes: Sequence[int], *, exclusive: bool, decides: bool, options: IngestOptions
) -> tuple[RunSchema, set[Capability]]:
    """What can be computed from these scores. No `codes` means that they are the winner's confidence."""
    rows = aligned.rows
    reason = aligned.schema.not_probabilities
    outside = sa.or_(f.list_min(rows.c.scores) < constant(0), f.list_max(rows.c.scores) > constant(1))
    if bad := aligned.find(outside):
        value = next(score for score in bad.scores if not 0 <= score <= 1)
        if not codes:
            raise EvalstoreError(f"{aligned.at(bad)}, has the confidence {value:g}. It must be from 0 to 1.")
        if decides and options.threshold is None:
            raise EvalstoreError(
                f"{aligned.at(bad)}, has the score {value:g}, so the scores are no probabilities and 0.5 is no "
                f"natural cut. Give {flag('--logits')}, or a {flag('--threshold')} such as 0 for margins."
            )
        reason = f"the scores leave [0, 1], as {value:g} does"
    elif codes and aligned.find(rows.c.scores.is_(None)):
        reason = "some examples have no score"
    elif exclusive and len(codes) > 1:
        off = f.abs(f.list_sum(rows.c.scores) - constant(1)) > constant(min(_ROUNDING * len(codes), 0.1) + 1e-9)
        if bad := aligned.find(off):
            reason = f"the scores of one example sum to {sum(bad.scores):g} and not to 1"
    capabilities = {Capability.SCORES} if codes else set()
    capabilities |= {Capability.CLASS_SCORES} if len(codes) > 1 else set()
    if reason is None:
        capabilities |= {Capability.CONFIDENCE, Capability.PROBABILITIES} if codes else {Capability.CONFIDENCE}
    return replace(aligned.schema, score_codes=list(codes), not_probabilities=reason), capabilities


def _looks_like_scores(column: Column, texts: Sequence[str]) -> bool:
    numbers = [float(text) for text in (text.replace(",", ".") for text in texts) if NUMBER.fullmatch(text)]
    fractions = len(numbers) == len(texts) and all(0 <= x <= 1 for x in numbers) and any(x % 1 for x in numbers)
    return fractions or _SCORE_NAME.search(roles.plain_name(column.name)) is not None


def hints(session: Session, table: Table, used: Sequence[Column | None], options: IngestOptions) -> list[Note]:
    """Options that the unused columns suggest. They are never guessed, since `score` means different things."""
    if table.defaults:
        # Another tool's format says what its columns are.
        return []
    taken = {*used, *roles.assigned(table, options)}
    unused = [column for column in table.named if column not in taken][:50]
    notes = []
    if not (options.weight or options.count):
        for named_by, names in _AMOUNT_NAMES.items():
            if amount := next((column for column in unused if roles.plain_name(column.name) in names), None):
                text = f"The column {quoted(amount.name)} was not used. If rows count by it, add {named_by}."
                notes.append(Note("unused_amounts", text))
                unused.remove(amount)
    if options.score or options.confidence:
        return notes
    try:
        values = table.first_values(session, *(column.text for column in unused))
    except EvalstoreError:
        # An unused column may hold bytes that are no text, such as images. A broken file is explained when staged.
        values = [[] for _ in unused]
    samples = zip(unused, values, strict=True)
    if likely := [column.name for column, texts in samples if _looks_like_scores(column, texts)]:
        text = (
            f"Unused columns look like scores: {quoted_listing(likely, 4)}. For curves and calibration, name "
            f"them with {flag('--score')} (a class's score) or {flag('--confidence')} (the winner's)."
        )
        notes.append(Note("unused_scores", text))
    return notes
