"""Typed spans in a sentence, which match when start, end and type are all equal.

`truth` and `prediction` are stored as JSON lists of [start, end, type], the end exclusive. `detail` is a JSON
object with whichever of `tokens`, `text`, `truth` (tags) and `prediction` (tags) the file had. Where spans match
by overlap, `matched_truth` and `matched_prediction` say for each whether it did. Where the truth's ends are
inclusive, both sides' are stored so, and `end_shift` is 1.
"""

import itertools
import json
from collections.abc import Iterable, Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.shapes import Shape
from evalstore.db.sql import Expr, Relation, Select, constant, f, when
from evalstore.errors import EvalstoreError
from evalstore.interface.runs import Piece
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import ItemTask, Marked, RunDataset

# The prefixes that each scheme allows, once BILOU's L and U have been read as E and S.
SCHEMES = {"iob1": "BIO", "iob2": "BIO", "ioe": "IOE", "bioes": "BIOES"}
SAME_PREFIX = {"L": "E", "U": "S", "M": "I"}


def spans_of_tags(tags: Relation, scheme: str | None) -> Select:
    """Spans (`position`, `start`, `end`, `code`) from tokens (`position`, `token`, `prefix`, `code`) that are not O.

    As in conlleval, every such token is in some span. A scheme then drops the spans that it wouldn't write so.
    """
    order = {"partition_by": tags.c.position, "order_by": tags.c.token}
    follows = f.coalesce(
        sa.and_(
            f.lag(tags.c.token).over(**order) == tags.c.token - constant(1),
            f.lag(tags.c.code).over(**order) == tags.c.code,
        ),
        sa.false(),
    )
    continues = sa.and_(follows, tags.c.prefix.in_(["I", "E"]), f.lag(tags.c.prefix).over(**order).in_(["B", "I"]))
    marked = sa.select(*tags.c, follows.label("follows"), continues.label("continues")).subquery()
    start = f.max(when(~marked.c.continues, marked.c.token)).over(
        partition_by=marked.c.position, order_by=marked.c.token, rows=(None, 0)
    )
    inside = sa.select(*marked.c, start.label("start")).subquery()
    first, last = f.arg_min(inside.c.prefix, inside.c.token), f.arg_max(inside.c.prefix, inside.c.token)
    well_formed = {
        None: sa.true(),
        "iob1": sa.or_(first == "I", f.arg_min(inside.c.follows, inside.c.token)),
        "iob2": first == "B",
        "ioe": last == "E",
        "bioes": sa.or_(first == "S", sa.and_(first == "B", last == "E")),
    }[scheme]
    keys = [inside.c.position, inside.c.start, inside.c.code]
    return sa.select(*keys, (f.max(inside.c.token) + constant(1)).label("end")).group_by(*keys).having(well_formed)


def _stored_spans(rows: Relation, column: str, *, exclusive: bool = False) -> Relation:
    span = f.unnest(f.from_json(rows.c[column], '[["VARCHAR"]]')).label("span")
    flags = when(f.contains(rows.c.detail, '"matched_'), f.json_extract(rows.c.detail, f"matched_{column}"))
    matched = f.unnest(f.from_json(flags, '["BOOLEAN"]')).label("matched")
    shift = sa.cast(f.contains(rows.c.detail, '"end_shift":1') if exclusive else sa.false(), sa.Integer).label("shift")
    listed = sa.select(rows.c.position, rows.c.w, span, matched, shift).subquery()
    start, end, label = (f.list_extract(listed.c.span, constant(index)) for index in (1, 2, 3))
    return sa.select(
        listed.c.position,
        listed.c.w,
        sa.cast(start, sa.BigInteger).label("start"),
        (sa.cast(end, sa.BigInteger) + listed.c.shift).label("end"),
        label.label("type"),
        listed.c.matched,
    ).subquery()


def _unmatched(spans: Relation, others: Relation) -> Relation:
    same = sa.exists().where(*(others.c[name] == spans.c[name] for name in ("position", "start", "end", "type")))
    return sa.select(spans).where(~f.coalesce(spans.c.matched, same)).subquery()


def _classified(spans: Relation, others: Relation, side: str, alone: str) -> Select:
    near = others.c.position == spans.c.position
    same_place = (near, others.c.start == spans.c.start, others.c.end == spans.c.end)
    other = sa.select(f.min(others.c.type)).where(*same_place).scalar_subquery()
    overlaps = sa.exists().where(near, others.c.start < spans.c.end, spans.c.start < others.c.end)
    kind = sa.case((other.is_not(None), "wrong type"), (overlaps, "wrong boundary"), else_=alone)
    # A wrong type or boundary involves a span on each side, and is counted once, on the truth's.
    counts = sa.true() if side == "truth" else ~overlaps
    return sa.select(
        *spans.c, sa.literal(side).label("side"), kind.label("kind"), other.label("other"), counts.label("counts")
    )


def with_ends_moved(spans: Iterable[Sequence[Any]], shift: int) -> list[tuple[int, int, str]]:
    return [(start, end + shift, label) for start, end, label in spans]


def _tags(spans: Sequence[tuple[int, int, str]], size: int, scheme: str | None) -> list[str]:
    """Spans that don't overlap as one tag for each token. With no scheme they are written in IOB2."""
    tags = ["O"] * size
    for start, end, label in sorted(spans):
        prefixes = ["I"] * (end - start)
        if scheme in ("ioe", "bioes"):
            prefixes[-1] = "E"
        if scheme != "ioe" and (scheme != "iob1" or (start and tags[start - 1][2:] == label)):
            prefixes[0] = "S" if prefixes[0] == "E" else "B"
        tags[start:end] = (f"{prefix}-{label}" for prefix in prefixes)
    return tags


class Spans(ItemTask):
    name = "spans"
    shape = Shape.TAGS
    unit = "sentence"
    capabilities = frozenset({Capability.CLASSES})
    options = frozenset({"positive", "ignore_case", "scheme", "match", "inclusive_ends", "map", "ignore_label"})
    default_metric = "micro_f1"
    headline = ("micro_f1", "micro_precision", "micro_recall", "macro_f1", "token_accuracy")
    counts_once = False
    mistake_kinds = ("wrong type", "wrong boundary", "missed", "spurious")
    set_as = "lines"
    edited_as = "spans"

    def words(self, detail: str | None) -> tuple[Sequence[str], str] | None:
        held = json.loads(detail or "{}")
        if held.get("tokens"):
            return [str(token) for token in held["tokens"]], " "
        return (held["text"], "") if held.get("text") else None

    def end_shift(self, detail: str | None) -> int:
        return int(json.loads(detail or "{}").get("end_shift", 0))

    def as_columns(self, truth: str, detail: str | None, scheme: str | None) -> Mapping[str, str | None]:
        held, spans = json.loads(detail or "{}"), json.loads(truth)
        if tags := held.get("truth") or held.get("prediction"):
            if any(after[0] < before[1] for before, after in itertools.pairwise(sorted(spans))):
                raise EvalstoreError("This sentence has one tag for each token, so its spans can't overlap.")
            truth = json.dumps(_tags(spans, len(tags), scheme))
        return {"truth": truth, "tokens": held.get("tokens") and json.dumps(held["tokens"]), "text": held.get("text")}

    def exported(self, dataset: RunDataset, rows: Relation) -> Mapping[str, Expr]:
        def part(name: str) -> Expr:
            return f.json_extract_string(rows.c.detail, name)  # type: ignore[no-any-return]

        tagged = Capability.TAGS in dataset.capabilities
        sides = {name: part(name) for name in ("truth", "prediction")} if tagged else super().exported(dataset, rows)
        return {**sides, "tokens": part("tokens"), "text": part("text")}

    def true_items(self, rows: Relation) -> Select:
        spans = _stored_spans(rows, "truth")
        return sa.select(
            spans.c.position, spans.c.type.label("label"), f.concat(spans.c.start, " ", spans.c.end).label("item")
        )

    def sentence(self, rows: Relation) -> Expr:
        tokens = lists.stored(f.json_extract(rows.c.detail, "tokens"))
        joined = f.array_to_string(tokens, sa.literal_column("' '"))
        return f.coalesce(f.json_extract_string(rows.c.detail, "text"), joined)  # type: ignore[no-any-return]

    def show(self, text: str, detail: str | None) -> str:
        words = self.words(detail)
        spans = [
            f"{words[1].join(words[0][start:end]) if words else f'{start}–{end}'} ({label})"
            for start, end, label in with_ends_moved(json.loads(text), self.end_shift(detail))
        ]
        return ", ".join(spans) or "(no spans)"

    def mistakes(self, rows: Relation) -> Select:
        true, predicted = (_stored_spans(rows, side, exclusive=True) for side in ("truth", "prediction"))
        missed, extra = _unmatched(true, predicted), _unmatched(predicted, true)
        both = sa.union_all(
            _classified(missed, extra, "truth", "missed"), _classified(extra, missed, "prediction", "spurious")
        )
        return sa.select(both.subquery())

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked | None:
        found = self.words(row.detail)
        if found is None:
            return None
        words, gap = found
        kinds = {(wrong.side, wrong.start, wrong.end, wrong.type): wrong.kind for wrong in mistakes}

        def pieces(side: str, spans: str | None) -> tuple[Piece, ...]:
            marked, done = [], 0
            for start, end, label in with_ends_moved(json.loads(spans or "[]"), self.end_shift(row.detail)):
                # A nested span repeats its words after the one that holds it.
                before = (gap if done else "") + "".join(word + gap for word in words[done:start])
                marked.append(Piece(before if start >= done else " "))
                marked.append(Piece(gap.join(words[start:end]), label, kinds.get((side, start, end, label))))
                done = max(done, end)
            rest = "".join(gap + word for word in words[done:]) if done else gap.join(words)
            return tuple(piece for piece in [*marked, Piece(rest)] if piece.text)

        return pieces("truth", row.truth), pieces("prediction", row.prediction)
