"""Items retrieved for a query, scored as trec_eval does.

`truth` is stored as a JSON object from each relevant item to its grade, and `prediction` as a JSON list of items,
best first. `ranks` and `gains` are the places and grades of the relevant items found; `ideal` is all grades, sorted.
"""

import json
from collections.abc import Mapping, Sequence
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists
from evalstore.columns.shapes import Shape
from evalstore.db.sql import Expr, Relation, Select, collect, constant, double, each, f, integers, only, raw, when
from evalstore.interface.runs import Piece
from evalstore.metrics.registry import WHOLE_RUN, Capability, Terms
from evalstore.tasks.base import ItemTask, Marked, RunDataset
from evalstore.text.wording import listing, number, plural

RELEVANT = "relevant"
# A query with nothing relevant was judged and counts, unlike one with no judgement at all, so a file has to say so.
NOTHING_RELEVANT = '{"(nothing relevant)": 0}'
SHOWN_ITEMS = 10


def ranked_outcomes(queries: Relation, relevant: Relation, retrieved: Relation, least: float | None) -> Select:
    """Each query's outcome columns, from `relevant` (item, grade) and `retrieved` (item, rank) by `position`.

    Only grades from `least` count as hits and misses.
    """
    same = sa.and_(relevant.c.position == retrieved.c.position, relevant.c.item == retrieved.c.item)
    is_found = relevant.c.grade.is_not(None)
    found = (
        sa.select(
            retrieved.c.position,
            f.count().label("retrieved"),
            collect(retrieved.c.rank, retrieved.c.rank).filter(is_found).label("ranks"),
            collect(relevant.c.grade, retrieved.c.rank).filter(is_found).label("gains"),
        )
        .select_from(retrieved.outerjoin(relevant, same))
        .group_by(retrieved.c.position)
        .subquery()
    )
    best = (
        sa.select(relevant.c.position, f.list_reverse_sort(f.list(relevant.c.grade)).label("ideal"))
        .group_by(relevant.c.position)
        .subquery()
    )
    nothing = raw("CAST([] AS DOUBLE[])")
    ranks, ideal = f.coalesce(found.c.ranks, integers([])), f.coalesce(best.c.ideal, nothing)

    def repeated(count: Expr) -> Expr:
        return f.list_resize(integers([]), count, constant(0))  # type: ignore[no-any-return]

    gains = f.coalesce(found.c.gains, nothing)
    hits, wanted = (
        f.len(it if least is None else only(it, lambda grade: grade >= constant(least))) for it in (gains, ideal)
    )
    return sa.select(
        queries.c.position,
        repeated(hits).label("hits"),
        repeated(f.coalesce(found.c.retrieved, constant(0)) - hits).label("extras"),
        repeated(wanted - hits).label("misses"),
        ranks.label("ranks"),
        gains.label("gains"),
        ideal.label("ideal"),
    ).select_from(
        queries.outerjoin(found, found.c.position == queries.c.position).outerjoin(
            best, best.c.position == queries.c.position
        )
    )


def _relevant_only(example: Terms) -> Terms:
    """Without the items whose grade is too low to be relevant, which only nDCG counts."""
    wanted = f.len(example.hits) + f.len(example.misses)
    least = f.list_extract(example.ideal, wanted)
    counts = each(example.gains, lambda grade: f.coalesce(grade >= least, sa.false()))
    ranks, gains = (f.list_where(it, counts) for it in (example.ranks, example.gains))
    graded = example.ranks, example.gains, example.ideal
    return example.given(
        ranks=ranks, gains=gains, ideal=f.list_slice(example.ideal, constant(1), wanted), graded=graded
    )


class Ranking(ItemTask):
    name = "ranking"
    shape = Shape.RANKING
    unit = "query"
    capabilities = frozenset({Capability.RANKS, Capability.EXAMPLE_COUNTS})
    options = frozenset({"score", "separator", "item", "rank", "map", "ignore_label", "relevant_from"})
    default_metric = "map"
    headline = ("map", "mrr", "ndcg_at_10", "precision_at_10", "recall_at_100", "macro_f1")
    headline_at_k = ("ndcg_at_K", "precision_at_K", "recall_at_K", "f1_at_K")
    counts_once = False
    set_as = "lists"
    edited_as = "grades"

    def quality(self, rows: Relation) -> Expr:
        return double(f.round(WHOLE_RUN["map"].expression(_relevant_only(Terms.of(rows))), constant(12)))

    def example(self, dataset: RunDataset, rows: Relation, picked: Sequence[int] | None = None) -> Terms:
        found = super().example(dataset, rows, picked)
        return found if dataset.schema.relevant_from is None else _relevant_only(found)

    def exported(self, dataset: RunDataset, rows: Relation) -> Mapping[str, Expr]:
        truth = when(rows.c.truth_text == "{}", NOTHING_RELEVANT, rows.c.truth_text)
        return {**super().exported(dataset, rows), "truth": truth}

    def show(self, text: str, detail: str | None) -> str:
        return listing(json.loads(text), 3) or "(no items)"

    def show_suggestion(self, truth: str, suggested: str, detail: str | None) -> str:
        return "add " + listing(item for item in json.loads(suggested) if item not in json.loads(truth))

    def items(self, rows: Relation, *, truth: bool) -> Expr:
        return f.json_keys(rows.c.truth) if truth else lists.stored(rows.c.prediction)

    def true_items(self, rows: Relation) -> Select:
        return sa.select(
            rows.c.position, sa.literal(RELEVANT).label("label"), f.unnest(self.items(rows, truth=True)).label("item")
        )

    def texts(self, rows: Relation) -> list[Expr]:
        return [rows.c.example_id, *(f.array_to_string(self.items(rows, truth=it), raw("' '")) for it in (True, False))]

    def show_prediction(self, text: str, detail: str | None, quality: float) -> str:
        return f"AP {number(quality)}: {self.show(text, detail)}"

    def alone(self, answer: str, detail: str | None) -> tuple[Piece, ...]:
        if answer.startswith("{"):
            return self.pieces(answer, None, detail)[0]
        ranked = json.loads(answer)[:SHOWN_ITEMS]
        return tuple(Piece(f"{rank}. {item}") for rank, item in enumerate(ranked, 1)) or (Piece("(no items)"),)

    def as_columns(self, truth: str, detail: str | None, scheme: str | None) -> Mapping[str, str | None]:
        return {"truth": truth if json.loads(truth) else NOTHING_RELEVANT}

    def mark(self, row: Any, mistakes: Sequence[Any]) -> Marked:
        """The most relevant items, and the first places of the run's list, each with a line on the rest."""
        grades, ranked = json.loads(row.truth), json.loads(row.prediction or "[]")
        graded = set(grades.values()) != {1}

        def relevance(item: str) -> str | None:
            return None if item not in grades else f"grade {grades[item]:g}" if graded else RELEVANT

        best = sorted(grades, key=lambda item: -grades[item])[:SHOWN_ITEMS]
        true = [Piece(item, relevance(item)) for item in best] or [Piece("(nothing relevant)")]
        if rest := len(grades) - len(best):
            true.append(Piece(f"and {plural(rest, 'more relevant item')}"))
        judged = {*grades, *(ranked if row.detail is None else json.loads(row.detail))}
        listed = [
            Piece(f"{rank}. {item}{'' if item in judged else ' (not judged)'}", relevance(item))
            for rank, item in enumerate(ranked[:SHOWN_ITEMS], 1)
        ]
        if later := [f"{rank:,}" for rank, item in enumerate(ranked, 1) if rank > SHOWN_ITEMS and item in grades]:
            listed.append(Piece(f"Relevant further down: at {listing(later, 4)}"))
        if lacking := len(grades.keys() - ranked):
            listed.append(Piece(f"Not retrieved: {plural(lacking, 'relevant item')}"))
        return tuple(true), tuple(listed) or (Piece("(no items)"),)
