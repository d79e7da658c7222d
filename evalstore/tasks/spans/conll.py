"""A row for each token, as CoNLL's lines or as a table, folded into a row for each sentence."""

import re
from collections import Counter
from collections.abc import Sequence

import sqlalchemy as sa

from evalstore.columns import answers, lists, roles
from evalstore.columns.folding import Folding
from evalstore.columns.options import IngestOptions
from evalstore.columns.table import Column, Table
from evalstore.db.session import Session
from evalstore.db.sql import Expr, Relation, constant, each, f, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.tasks.spans.tag_lines import ANY_TAG, has_a_sentence_a_line, is_tag
from evalstore.text.flags import flag
from evalstore.text.wording import quoted, quoted_listing

_SURVEYED = 2000
_Rows = Sequence[Sequence[str | None]]
_TOKEN = roles.Role("token", flag("--keep"), "token word form tokens words", "text")
_DOCUMENT = roles.Role("document", flag("--id"), "doc_id document_id", "doc document")
_HEADINGS = {*_TOKEN.names(), "tag", "ner", "ne", "pos", "chunk", "entity"}
_CONLL_U = ("ID", "FORM", "LEMMA", "UPOS", "XPOS", "FEATS", "HEAD", "DEPREL", "DEPS", "MISC")
# As in MISC: NER=B-PER|SpaceAfter=No
_FEATURE = r"(?:^|\|)(?:(?i:ner?|name|entity|namedentity)=)?([BIESLU]-[^|]+)(?:\||$)"
_COMMENT = r"#\s*[\w.]+\s*="
# Each finds a line's cells, once the delimiter has been added to its end.
_DELIMITED = {"\t": r"([^\t]*)\t", **{mark: rf'("(?:[^"]|"")*"|[^{mark}]*){mark}' for mark in ",;"}}


def _is_tag(text: str | None, options: IngestOptions) -> bool:
    label = answers.mapped_label(text := (text or "").strip(), options)
    return bool(re.fullmatch(ANY_TAG, label)) or answers.is_ignored_label(text, options)


def _tag_places(rows: _Rows, width: int, options: IngestOptions) -> list[int]:
    columns = [[row[place] for row in rows if len(row) == width and row[place]] for place in range(width)]
    return [n for n, own in enumerate(columns) if own and sum(_is_tag(it, options) for it in own) >= 0.9 * len(own)]


def _chosen(
    table: Table, names: Sequence[str], tagged: Sequence[int], sides: Sequence[str], options: IngestOptions
) -> list[int]:
    """Each side's column: the one that is named, by its heading or its number, or else the only one with tags."""
    plain, found = [roles.plain_name(name) for name in names], dict[str, int]()
    for side in sides:
        given, role = getattr(options, side), roles.TRUTH if side == "truth" else roles.PREDICTION
        # A run's own file may have the truth's heading, but beside other tags that is a copy of the truth.
        known_as = (
            role.names() if sides[1:] or (tagged[1:] and not options.columns) else [*roles.TRUTH.names(), *role.names()]
        )
        if given and given.isdecimal() and 0 < int(given) <= len(names):
            found[side] = int(given) - 1
        elif given and roles.plain_name(given) not in plain:
            known = (
                f"Its columns are {quoted_listing(names, 12)}." if any(names) else "With no header, give its number."
            )
            raise EvalstoreError(f"{table.name} has no column {quoted(given)}, which {role.flag} names. {known}")
        elif named := [n for n, name in enumerate(plain) if name in ([roles.plain_name(given)] if given else known_as)]:
            found[side] = max(named, key=lambda place: (plain[place] in role.names(), place))
    lacking, free = [side for side in sides if side not in found], [it for it in tagged if it not in found.values()]
    last = list(range(len(names) - len(lacking), len(names)))
    if not any(names) and not found and (len(free) < len(lacking) or set(last) <= set(free)):
        free = last
    if lacking and len(free) != len(lacking):
        shown = quoted_listing(names[it] or str(it + 1) for it in free) or "none"
        raise EvalstoreError(
            f"{table.name} needs a column of tags for the {' and the '.join(lacking)}, and those with tags are: "
            f"{shown}. "
            f"Name the right one with {flag('--' + lacking[0])}, or the truth's file with {flag('--truth-file')}."
        )
    found |= dict(zip(lacking, free, strict=False))
    return [found[side] for side in sides]


def _folded(folding: Folding, tokens: Relation, names: dict[str, str], identity: str | None = None) -> Table:
    """`tokens` have a `place`, a `sentence` and the fields that `names` gives columns for."""

    # One sort of small lists is much quicker than an ordered aggregate for each column.
    ordered = f.list_sort(f.list(f.struct_pack(tokens.c.place, *(tokens.c[field] for field in names))))

    def listed(field: str) -> Expr:
        values = each(ordered, lambda token: f.struct_extract(token, field))
        return when(f.count(tokens.c[field]) > constant(0), lists.as_json(values))

    columns = {name: listed(field) for field, name in names.items()}
    columns |= {identity: f.min(tokens.c.key)} if identity else {}
    return folding.fold(tokens, tokens.c.sentence, columns, lambda place, line: f"sentence {place + 1} (from {line})")


def _names(sides: Sequence[str], options: IngestOptions) -> dict[str, str]:
    return {side: getattr(options, side) or side for side in sides} | {"tokens": "tokens"}


def _delimiter(lines: Sequence[str], options: IngestOptions) -> str | None:
    """None for any white space. Another is needed where tokens hold spaces, cells are empty, or there are commas."""

    def fit(mark: str | None) -> tuple[bool, bool]:
        rows = [_cells(line, mark) for line in lines if not line.startswith("-DOCSTART-")]
        width = max(map(len, rows), default=0)
        has_tags = width > 0 and bool(_tag_places(rows[1:] or rows, width, options))
        return all(len(row) == width for row in rows) and (mark is None or width > 1), has_tags

    return max([None, *_DELIMITED], key=lambda mark: (all(fit(mark)), mark is None))


def _cells(line: str, mark: str | None) -> list[str]:
    if mark is None:
        return re.findall(r"[^ \t]+", line)
    cells = re.findall(_DELIMITED[mark], line + mark)
    return [re.sub(r'^"(.+)"$', r"\1", cell).strip() for cell in cells]


def _split(line: Expr, mark: str | None) -> Expr:
    """As `_cells`, in the engine."""
    if mark is None:
        return lists.words_in(line)
    cells = f.regexp_extract_all(f.concat(line, mark), _DELIMITED[mark], constant(1))
    cells = each(cells, lambda it: f.replace(f.regexp_replace(it, r'^"(.+)"$', r"\1"), '""', '"'))
    return each(cells, lambda it: f.coalesce(trimmed(it), ""))


def _from_lines(session: Session, table: Table, sides: list[str], options: IngestOptions) -> Table:
    lines = table.stage(session, {"line": table.columns[0].text})
    filled = sa.select(lines.c.place, lines.c.line).where(f.regexp_matches(lines.c.line, r"[^\s,;]"))
    head = dict(map(tuple, session.rows(filled.order_by(lines.c.place).limit(_SURVEYED))))
    texts = [line for line in head.values() if not line.startswith("#")]
    is_conll_u = sum(bool(re.match(r"[\d.-]+(\t[^\t]*){9}", it)) for it in texts) > len(texts) / 2
    mark = "\t" if is_conll_u else _delimiter(texts, options)
    rows = [_cells(line, mark) for line in texts]
    split = sa.select(lines.c.place, lines.c.line, _split(lines.c.line, mark).label("cells")).subquery()
    if not (is_conll_u or mark or options.columns) and has_a_sentence_a_line(
        session, split, options, own_file=len(sides) == 1
    ):
        return _from_tag_lines(table, split, sides)

    width = max(Counter(map(len, rows)).most_common(1)[0][0] if rows else 0, len(sides))
    names, header = _heading(head, rows, width, options, is_conll_u=is_conll_u)
    if is_conll_u:
        tagged = [n for n in range(5, width) if any(re.search(_FEATURE, "".join(row[n : n + 1])) for row in rows)] or [
            9
        ]
    else:
        tagged = _tag_places(rows[header is not None :], width, options)
    places = _chosen(table, names, tagged, sides, options)

    cells, line = split.c.cells, split.c.line
    # A token may hold spaces, so columns are counted from the end.
    parts = {side: lists.item(cells, place - width) for side, place in zip(sides, places, strict=True)}
    if is_conll_u:
        parts = {
            side: f.coalesce(f.nullif(f.regexp_extract(it, _FEATURE, constant(1)), ""), "O")
            for side, it in parts.items()
        }
    # Where a token is #, or a hashtag, its line has a tag.
    is_untagged = ~is_tag(parts[sides[0]], options)
    is_comment = f.regexp_matches(line, f"^{_COMMENT}") | (f.prefix(line, "#") & (is_untagged | is_conll_u))
    is_extra = f.regexp_matches(line, r"^\d+[.-]\d+\t") if is_conll_u else sa.false()
    is_break = trimmed(f.array_to_string(cells, "")).is_(None) | (lists.item(cells, 1) == "-DOCSTART-")
    is_token = ~(is_break | is_comment | is_extra | (split.c.place == constant(-1 if header is None else header)))
    if bad := session.first(
        sa.select(split).where(is_token, f.len(cells) < constant(width - min(places))).order_by(split.c.place)
    ):
        raise EvalstoreError(
            f"{table.at(bad.place)}, has only {quoted(' '.join(bad.cells))}. The last two columns must be the true "
            f"and the predicted tag, unless the truth comes from {flag('--truth-file')}."
        )
    word = _word_place(names, rows[header is not None :], places)
    parts["tokens"] = when(f.len(cells) > constant(len(sides)), lists.item(cells, word + 1))
    # A sentence is known by the break before it.
    before = f.max(when(is_break, split.c.place)).over(order_by=split.c.place, rows=(None, 0)).label("sentence")
    every = sa.select(
        split.c.place, before, is_token.label("is_token"), *(v.label(k) for k, v in parts.items())
    ).subquery()
    tokens = sa.select(every).where(every.c.is_token).subquery()
    return _folded(Folding(session, table, options, "sentence"), tokens, _names(sides, options))


def _from_tag_lines(table: Table, lines: Relation, sides: list[str]) -> Table:
    if len(sides) > 1:
        raise EvalstoreError(
            f"{table.name} has a sentence's tags on each line. Give the true ones with {flag('--truth-file')}."
        )
    tags = when(f.len(lines.c.cells) > constant(0), lists.as_json(lines.c.cells))
    return Table(table.name, [Column(sides[0], tags)], table.locate, sheet=True, open_ends=table.open_ends)


def _heading(
    head: dict[int, str], rows: _Rows, width: int, options: IngestOptions, *, is_conll_u: bool
) -> tuple[list[str], int | None]:
    """The columns' names, which may be blank, and the place of the line that is a header."""
    declared = next((it.partition("=")[2].split() for it in head.values() if it.startswith("# global.columns")), None)
    first, known = [str(cell) for cell in rows[0]] if rows else [], roles.header_names(options) | _HEADINGS
    if (
        len(first) == width
        and not known.isdisjoint(map(roles.plain_name, first))
        and not any(_is_tag(it, options) for it in first)
    ):
        return first, next(place for place, line in head.items() if not line.startswith("#"))
    names = list(options.columns or declared or _CONLL_U * is_conll_u)
    return (names + [""] * width)[:width], None


def _word_place(names: Sequence[str], rows: _Rows, tags: Sequence[int]) -> int:
    """The first column may number the tokens."""
    named = [place for place, name in enumerate(names) if roles.plain_name(name) in _TOKEN.names()]
    free = [place for place in range(len(names)) if place not in tags]
    is_numbered = len(free) > 1 and sum(str(row[0]).isdecimal() for row in rows if row) > 0.9 * len(rows)
    return next(iter(named or free[is_numbered:]), 0)


def _from_table(session: Session, table: Table, sides: list[str], options: IngestOptions) -> Table:
    """As it is, unless it has one tag in each row and a column or empty rows to tell the sentences apart."""
    columns = table.named
    rows = [
        tuple(row) for row in table.rows(session, sa.select(*(trimmed(it.text) for it in columns)).limit(_SURVEYED))
    ]
    tagged = [] if table.headless or table.stored else _tag_places(rows, len(columns), options)
    named = {roles.plain_name(getattr(options, side) or "") for side in sides}
    known = {*roles.TRUTH.names(), *roles.PREDICTION.names(), *named}
    answered = [place for place, it in enumerate(columns) if roles.plain_name(it.name) in known]
    if not tagged or (answered and set(answered).isdisjoint(tagged)):
        return table
    key = (
        roles.lookup(table, options.id)
        if options.id
        else roles.find(table, roles.SENTENCE) or roles.find(table, roles.ID)
    )
    keys = [row[columns.index(key)] for row in rows] if key in columns else []
    has_breaks = any(not any(row) for row in rows[:-1])
    # An `id` that changes on every row numbers the tokens.
    if not any(
        before and after in (before, None) and any(row)
        for before, after, row in zip(keys, keys[1:], rows[1:], strict=False)
    ):
        if not has_breaks and (key is None or roles.plain_name(key.name) not in roles.SENTENCE.names()):
            return table
        key = None if has_breaks and key and roles.plain_name(key.name) == "id" else key
    places = _chosen(table, [it.name for it in columns], tagged, sides, options)
    word, folding = roles.find(table, _TOKEN), Folding(session, table, options, "sentence")
    fields: dict[str, Expr] = {side: trimmed(columns[place].text) for side, place in zip(sides, places, strict=True)}
    fields |= {"tokens": word.text if word else sa.cast(sa.null(), sa.String), **folding.fields}
    fields["is_break"] = trimmed(f.concat(*(it.text for it in columns))).is_(None)
    if key and (document := roles.find(table, _DOCUMENT, taken=[key])):
        fields["document"] = trimmed(document.text)
    staged = table.stage(session, fields | {"key": trimmed(key.text) if key else sa.cast(sa.null(), sa.String)})
    so_far = {"order_by": staged.c.place, "rows": (None, 0)}
    # Some tables give the id on a sentence's first row only.
    last = (
        f.arg_max(staged.c.key, staged.c.place).over(**so_far)
        if key
        else f.count().filter(staged.c.is_break).over(**so_far)
    )
    # Sentences may be numbered within their document.
    if "document" in staged.c:
        last = f.concat_ws("/", f.arg_max(staged.c.document, staged.c.place).over(**so_far), last)
    keyed = answers.with_columns(staged, key=sa.cast(last, sa.String)).subquery()
    starts = keyed.c.key.is_distinct_from(f.lag(keyed.c.key).over(order_by=keyed.c.place)).label("starts")
    marked = sa.select(keyed, starts).where(~keyed.c.is_break).subquery()
    number = f.count().filter(marked.c.starts).over(order_by=marked.c.place, rows=(None, 0)).label("sentence")
    return _folded(
        folding, sa.select(marked, number).subquery(), _names(sides, options), (options.id or "id") if key else None
    )


def by_sentence(session: Session, table: Table, sides: list[str], options: IngestOptions) -> Table:
    """One row for each sentence, with the tags of the `sides` as lists."""
    return (_from_lines if table.lines else _from_table)(session, table, sides, options)
