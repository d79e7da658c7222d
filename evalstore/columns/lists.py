"""Lists in cells, however they were written: as JSON, or as Python, NumPy and PyTorch print them."""

import sqlalchemy as sa

from evalstore.db.sql import Expr, constant, f, raw, trimmed, when

_BRACKETED = r"(?s)\[.*\]|\(\s*(['\"\d].*)?\)|\{\s*(['\"\d].*)?\}|set\(\)|(tensor|array)\(\[.*\)"


def is_list(text: Expr) -> Expr:
    return f.regexp_full_match(trimmed(text), _BRACKETED)  # type: ignore[no-any-return]


def texts_in(text: Expr) -> Expr:
    """A flat list as VARCHAR[], or null if it is missing or can't be read."""
    bare = f.regexp_replace(trimmed(text), r"(?s)^(?:tensor|array)\((\[.*\]).*\)$", r"\1")
    inner = f.trim(f.regexp_replace(bare, r"(?s)^(?:set)?.(.*).$", r"\1"), ", \n")
    # NumPy prints no commas.
    quoted = f.regexp_replace(inner, r"(['\"])\s+(['\"])", r"\1,\2", "g")
    unquoted = f.regexp_full_match(inner, r"([-+\d.eE\s]|True|False|nan)*")
    spaced = when(unquoted, f.regexp_replace(inner, r"\s+", ",", "g"), quoted)
    printed = f.regexp_replace(spaced, r"np\.\w+\(([^()]*)\)", r"\1", "g")
    # It also leaves out the middle of a long array.
    is_abridged = f.regexp_matches(text, r"""^[^'"]*\s\.{3},?\s|['"]\s+\.{3}\s+['"]""")
    return when(
        sa.and_(f.prefix(text, "["), f.json_valid(text)),
        stored(text),
        when(~is_abridged, sa.try_cast(sa.literal("[").op("||")(printed).op("||")("]"), sa.ARRAY(sa.String))),
    )


def stored(text: Expr) -> Expr:
    """A JSON list of texts that we wrote ourselves."""
    return f.from_json(text, '["VARCHAR"]')  # type: ignore[no-any-return]


def json_in(text: Expr) -> Expr:
    """A list that may be nested, as JSON text, or null if it can't be read."""
    plain = f.regexp_replace(text, r"np\.\w+\(([^()]*)\)", r"\1", "g")
    ways = (text, f.replace(plain, "'", '"'), f.translate(plain, "()'", '[]"'))
    return sa.case(*((f.json_valid(way), way) for way in ways))


def split(text: Expr, separator: str) -> Expr:
    return f.string_split(f.coalesce(text, ""), separator)  # type: ignore[no-any-return]


def words_in(text: Expr, spaces: str = r"[ \t]") -> Expr:
    return f.regexp_extract_all(text, f"[^{spaces[1:-1]}]+")  # type: ignore[no-any-return]


def no_texts() -> Expr:
    return raw("CAST([] AS VARCHAR[])")


def item(items: Expr, index: int) -> Expr:
    """From 1, or from the end with -1."""
    return f.list_extract(items, constant(index))  # type: ignore[no-any-return]


def as_json(value: Expr) -> Expr:
    return sa.cast(f.to_json(value), sa.String)
