"""Words in a sentence, which match by character offsets. Each side is stored as words between single spaces."""

from collections.abc import Sequence
from itertools import accumulate
from typing import Any

import sqlalchemy as sa

from evalstore.columns.shapes import Shape
from evalstore.db.sql import Expr, Relation, Select, constant, f
from evalstore.interface.runs import Piece
from evalstore.metrics.registry import Capability
from evalstore.tasks.base import ItemTask, Marked

WORD = "word"


def words_of(rows: Relation, column: str) -> Select:
    """Each word's `position`, `start` and `end`, with white space left out of the offsets."""
    words = f.string_split(rows.c[column], " ")
    listed = sa.select(
        rows.c.position,
        f.length(f.unnest(words)).label("length"),
        f.generate_subscripts(words, constant(1)).label("word"),
    ).subquery()
    end = f.sum(listed.c.length).over(partition_by=listed.c.position, order_by=listed.c.word, rows=(None, 0))
    return sa.select(
        listed.c.position, (end - listed.c.length).label("start"), end.label("end"), constant(0).label("code")
    )


class Segmentation(ItemTask):
    name = "segmentation"
    shape = Shape.WORDS
    unit = "sentence"
    capabilities = frozenset({Capability.CLASSES})
    default_metric = "micro_f1"
    headline = ("micro_f1", "micro_precision", "micro_recall")
    counts_once = False
    set_as = "boundaries"

    def items(self, rows: Relation, *, truth: bool) -> Expr:
        return f.string_split(rows.c.truth if truth else rows.c.prediction, " ")  # type: ignore[no-any-return]

    def true_items(self, rows: Relation) -> Select:
        words = words_of(rows, "truth").subquery()
        return sa.select(
            words.c.position, sa.literal(WORD).label("label"), f.concat(words.c.start, " ", words.c.end).label("item")
        )

    def texts(self, rows: Relation) -> list[Expr]:
        return [rows.c.truth, f.replace(rows.c.truth, " ", "")]

    def unlabelled(self, prediction: str) -> str:
        return "".join(prediction.split())

    def show(self, text: str, detail: str | None) -> str:
        return text.replace(" ", " | ")

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked:
        """Marks the boundaries that only one side has."""
        true, predicted = row.truth.split(" "), (row.prediction or "").split(" ")

        def pieces(words: Sequence[str], others: Sequence[str], mistake: str) -> tuple[Piece, ...]:
            shared, marked, text = set(accumulate(map(len, others))), list[Piece](), ""
            for word, end in zip(words[:-1], accumulate(map(len, words)), strict=False):
                if end in shared:
                    text += f"{word} | "
                else:
                    marked += [Piece(f"{text}{word} "), Piece("|", "", mistake)]
                    text = " "
            return (*marked, Piece(text + words[-1]))

        return pieces(true, predicted, "missed"), pieces(predicted, true, "extra")
