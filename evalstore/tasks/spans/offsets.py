"""Spans that count in different ways: characters or tokens, with or without their last place or a space.

The predictions are brought to the truth's way, so that a truth stays the same whichever run it meets.
"""

import math
from collections.abc import Sequence
from typing import Any, NamedTuple

import sqlalchemy as sa

from evalstore.columns.label_checks import Misreading
from evalstore.columns.options import IngestOptions
from evalstore.columns.roles import SIDES
from evalstore.columns.staging import Aligned
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, each, f, only, when
from evalstore.tasks.spans.pieces import LETTER
from evalstore.tasks.spans.tag_lines import tag_list
from evalstore.text.flags import flag
from evalstore.text.notes import Note

_SPACES = r"[\s\pZ]"
# The share of a side's spans that shows its way, and the least number of those.
_MOST, _FEWEST = 0.8, 3
# Where this share of the spans match as they are, the two sides count alike.
_ALIKE = 0.3


class _Survey(NamedTuple):
    """Counts of one side's spans."""

    size: int
    # With a known number of tokens, and ending beyond those.
    sized: int
    beyond: int
    # Ending where they start.
    empty: int
    # As characters: whole words, and those that would be with one more character.
    whole: int
    short: int
    spaced: int
    mean_end: float
    mean_length: float

    @property
    def overshoots(self) -> bool:
        """A model may do so now and then."""
        return self.beyond > _ALIKE * self.sized

    @property
    def counts_characters(self) -> bool:
        return self.overshoots or self.whole >= _MOST * self.size > 0 or self.lacks_a_character

    @property
    def lacks_a_character(self) -> bool:
        return self.short >= max(_FEWEST, _MOST * (self.size - self.empty))

    @property
    def is_inclusive(self) -> bool:
        return self.lacks_a_character or self.empty >= max(0.1 * self.size, 1)


def _sentences(aligned: Aligned, tagged: Sequence[bool]) -> Relation:
    """Each one's `text` and `tokens`, and the most tokens that it can have."""
    rows = aligned.rows
    text, tokens = f.coalesce(rows.c.true_text, rows.c.text), tag_list(f.coalesce(rows.c.true_tokens, rows.c.tokens))
    tags = [f.len(tag_list(rows.c[side])) for side, has in zip(SIDES, tagged, strict=True) if has]
    size = f.coalesce(*tags, f.len(tokens), f.len(f.regexp_extract_all(text, rf"{LETTER}+|\S")))
    return sa.select(rows.c.position, text.label("text"), tokens.label("tokens"), size.label("size")).subquery()


def _with_sentences(spans: Relation, sentences: Relation) -> Any:
    rest = (column for column in sentences.c if column.name != "position")
    return sa.select(spans, *rest).where(spans.c.position == sentences.c.position).subquery().c


def _survey(session: Session, c: Any) -> _Survey:
    def is_edge(place: Expr) -> Expr:
        pair = when(place > constant(0), f.substr(c.text, place, constant(2)), "")
        return sa.and_(place <= f.length(c.text), ~f.regexp_full_match(pair, f"{LETTER}{{2}}"))

    words = f.substr(c.text, c.start + constant(1), c.end - c.start)
    counts = [
        c.size.is_not(None),
        c.end > c.size,
        c.end == c.start,
        is_edge(c.start) & is_edge(c.end) & (c.end > c.start),
        is_edge(c.start) & ~is_edge(c.end) & is_edge(c.end + constant(1)),
        f.regexp_matches(words, f"^{_SPACES}|{_SPACES}$"),
    ]
    means = (f.coalesce(f.avg(it), constant(0)) for it in (c.end, c.end - c.start))
    return _Survey(*session.one(sa.select(f.count(), *(f.count().filter(it) for it in counts), *means)))


def _moved(session: Session, c: Any, start: Expr, end: Expr) -> Relation:
    ends = (sa.cast(value, sa.BigInteger).label(name) for name, value in (("start", start), ("end", end)))
    return session.stage(sa.select(c.position, *ends, c.code).distinct())


def _trimmed(session: Session, c: Any) -> Relation:
    words = f.substr(c.text, c.start + constant(1), c.end - c.start)
    before, after = (
        f.coalesce(f.length(f.regexp_extract(words, it, constant(1))), constant(0))
        for it in (rf"(?s)^({_SPACES}*)[^\s\pZ]", rf"(?s)[^\s\pZ]({_SPACES}*)$")
    )
    return _moved(session, c, c.start + before, c.end - after)


def _token_edges(session: Session, sentences: Relation) -> Relation | None:
    """Where each token starts and ends in the text. None unless every sentence's tokens spell its text."""
    c = sentences.c
    bare = each(c.tokens, lambda it: f.regexp_replace(it, _SPACES, "", "g"))
    is_spelled = f.array_to_string(bare, "") == f.regexp_replace(c.text, _SPACES, "", "g")
    if session.first(sa.select(c.position).where(~f.coalesce(is_spelled, sa.false()))):
        return None
    characters = f.string_split(c.text, "")
    places = each(characters, lambda it, place: when(~f.regexp_matches(it, _SPACES), place))
    lengths = each(bare, lambda it: f.length(it)).label("lengths")
    c = sa.select(c.position, only(places, lambda it: it.is_not(None)).label("places"), lengths).subquery().c

    totals = each(c.lengths, lambda _, n: sa.cast(f.list_sum(f.list_slice(c.lengths, constant(1), n)), sa.BigInteger))
    c = sa.select(*c, totals.label("totals")).subquery().c
    starts = each(
        c.totals, lambda it, n: f.list_extract(c.places, it - f.list_extract(c.lengths, n) + constant(1)) - constant(1)
    )
    ends = each(c.totals, lambda it: f.list_extract(c.places, it))
    return session.stage(sa.select(c.position, starts.label("starts"), ends.label("ends")))


def _recounted(session: Session, spans: Relation, edges: Relation, *, as_tokens: bool) -> Relation:
    """A span of characters takes every token that it touches."""
    c = _with_sentences(spans, edges)
    if as_tokens:
        start, end = f.len(only(c.ends, lambda it: it <= c.start)), f.len(only(c.starts, lambda it: it < c.end))
        return _moved(session, c, start, end)
    return _moved(session, c, f.list_extract(c.starts, c.start + constant(1)), f.list_extract(c.ends, c.end))


def _matches(session: Session, true: Relation, predicted: Relation) -> dict[tuple[int, int], int]:
    """How many spans would match if the predictions' starts and ends were moved by so much."""
    moves = true.c.start - predicted.c.start, true.c.end - predicted.c.end
    near = (f.abs(move) <= constant(1) for move in moves)
    same = true.c.position == predicted.c.position, true.c.code == predicted.c.code
    return {(a, b): n for a, b, n in session.rows(sa.select(*moves, f.count()).where(*same, *near).group_by(*moves))}


def _unsettled(session: Session, spans: Sequence[Relation], surveys: Sequence[_Survey]) -> Note | None:
    """A model that is merely bad misses to either side alike."""
    found, fewest = _matches(session, *spans), min(it.size for it in surveys)
    exact = found.get((0, 0), 0)
    for move in ((0, 1), (0, -1), (1, 1), (-1, -1), (1, 0), (-1, 0)):
        size, opposite = found.get(move, 0), found.get((-move[0], -move[1]), 0)
        usual = max(exact, opposite)
        if size > 4 * usual and size - usual > 3 * math.sqrt(size + usual) and size > 0.2 * fewest:
            counts = f"{size:,} of the predicted spans would match, where {exact:,} do"
            if move[0]:
                return Misreading(
                    "spans_shifted",
                    f"If they started one place {'later' if move[0] > 0 else 'earlier'}, {counts}. One side may count "
                    "from 1, or take in the space before a word. A column named `text` settles the second.",
                )
            side = SIDES[move[1] > 0]
            return Misreading(
                "span_ends_differ",
                f"The {side}'s spans seem to have inclusive ends, and the other side's exclusive ones: read so, "
                f"{counts}. "
                f"Give {flag('--inclusive-ends', side)}.",
            )
    return None


def _units_differ(surveys: Sequence[_Survey], tagged: Sequence[bool]) -> int | None:
    """The side that counts characters, where the other counts tokens."""
    for side, (own, other) in enumerate((surveys, surveys[::-1])):
        if own.overshoots and other.size and (tagged[1 - side] or not other.counts_characters) and not tagged[side]:
            return side
        is_far = own.mean_end > 3 * other.mean_end and own.mean_length > 3 * max(other.mean_length, 1)
        if is_far and not own.sized and min(own.size, other.size) >= 10:
            return side
    return None


def reconciled(
    session: Session, aligned: Aligned, given: Sequence[Relation], tagged: Sequence[bool], options: IngestOptions
) -> tuple[tuple[Relation, ...], bool]:
    """The true and the predicted spans, which have `position`, `start`, `end` and `code`, in one convention.

    And whether their ends are inclusive. A truth's stay so, or its runs would not all have the same truth.
    """
    sentences, spans = _sentences(aligned, tagged), list(given)
    surveys = [_survey(session, _with_sentences(it, sentences)) for it in spans]
    inclusive = [
        not is_tagged and (options.inclusive_ends == side if options.inclusive_ends else survey.is_inclusive)
        for side, is_tagged, survey in zip(SIDES, tagged, surveys, strict=True)
    ]
    by_characters = _units_differ(surveys, tagged)
    if (
        _matches(session, *spans).get((0, 0), 0) > _ALIKE * min(it.size for it in surveys)
        and not options.inclusive_ends
    ):
        by_characters, inclusive = None, [all(inclusive)] * 2

    def ending(side: int, step: int) -> Relation:
        return _moved(session, spans[side].c, spans[side].c.start, spans[side].c.end + constant(step))

    for side, survey in enumerate(surveys):
        spans[side] = ending(side, 1) if inclusive[side] else spans[side]
        is_text = by_characters == side or (
            by_characters is None and not any(tagged) and any(it.counts_characters for it in surveys)
        )
        if survey.spaced and is_text and not tagged[side]:
            spans[side] = _trimmed(session, _with_sentences(spans[side], sentences))
    if by_characters is not None and (edges := _token_edges(session, sentences)) is not None:
        spans[1] = _recounted(session, spans[1], edges, as_tokens=by_characters == 1)
        text = (
            f"The {SIDES[by_characters]}'s spans count characters and the other side's tokens. They were matched "
            "through the text."
        )
        aligned.warnings.append(Note("spans_recounted", text))
    elif by_characters is not None:
        aligned.warnings.append(
            Misreading(
                "span_units_differ",
                f"The {SIDES[by_characters]}'s spans seem to count characters, and the other side's tokens. To match "
                "them, "
                "give the columns `text` and `tokens`, with tokens that spell the text.",
            )
        )
    elif not options.inclusive_ends and (doubt := _unsettled(session, spans, surveys)):
        aligned.warnings.append(doubt)
    if inclusive[0] != inclusive[1] and not options.inclusive_ends and all(it.size for it in surveys):
        text = f"The {SIDES[inclusive[1]]}'s spans have inclusive ends, and were read so."
        aligned.warnings.append(Note("inclusive_ends", text))
    if inclusive[0] and options.match is None:
        return (ending(0, -1), ending(1, -1)), True
    return tuple(spans), False
