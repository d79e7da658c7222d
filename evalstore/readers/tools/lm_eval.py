"""The samples that lm-evaluation-harness writes with `--log_samples`. Each filter is a run."""

import json
import math
import re
import statistics
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

import sqlalchemy as sa

from evalstore.columns import lists, roles
from evalstore.columns.table import Column, InputFile, StatedFigure, Table
from evalstore.db.sql import Expr, as_number, constant, divide, each, f, is_finite, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import json_text
from evalstore.readers.tools import marks
from evalstore.readers.tools.base import ToolTable
from evalstore.readers.tools.rows import ToolRows, as_text, inside
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural

_NO_METRICS = (
    "doc_id",
    "doc",
    "target",
    "arguments",
    "resps",
    "filtered_resps",
    "filter",
    "metrics",
    "task",
    "results",
)
_FILE = re.compile(r"(?:samples_(.+)|results)_(\d{4}-\d\d-\d\dT[\d.-]+)\.jsonl?")
_PREFERRED = ("acc", "exact_match")
# What a regex filter gives where it finds nothing.
_INVALID = "[invalid]"


def without_results(files: Sequence[Path]) -> list[Path]:
    """The folder of an evaluation also holds its figures, which are no part of the run."""
    return [it for it in files if not ((found := _FILE.fullmatch(it.name)) and found[1] is None)] or list(files)


def read(source: InputFile, start: str) -> Table | None:
    """Only a file's name tells its task, and which file beside it has the harness's figures."""
    path = Path(source.name)
    if not (found := _FILE.fullmatch(path.name)) or found[1] is None or '"doc_id"' not in start:
        return None
    table, results = json_text.read(source), path.with_name(f"results_{found[2]}.json")
    added = [Column(name, sa.literal(text)) for name, text in (("task", found[1]), ("results", str(results)))]
    return replace(table, columns=[*table.columns, *(it for it in added if not roles.lookup(table, it.name))])


def _reported(file: str | None, tasks: set[str]) -> dict[str, Any]:
    """The figures of the one task, or of the group that has just these. Empty where the file is gone or broken."""
    with suppress(OSError, ValueError, TypeError, KeyError, AttributeError):
        results = json.loads(Path(file or "").read_text(encoding="utf-8"))
        groups = results.get("group_subtasks") or {}

        def leaves(name: str) -> set[str]:
            return {leaf for part in groups.get(name) or () for leaf in leaves(part)} or {name}

        return next((dict(figures) for name, figures in results["results"].items() if leaves(name) == tasks), {})
    return {}


def _figures(rows: ToolRows, scorer: str) -> Iterator[StatedFigure]:
    """A group may count its tasks alike, whatever their sizes, and the samples don't say whether it does."""
    by = rows["filter"], rows["task"]
    means = sa.select(*by, f.avg(as_number(rows[scorer])), f.min(rows["results"])).group_by(*by)
    found = rows.given.session.rows(means)
    for name in {row[0] for row in found}:
        own = {task: mean for other, task, mean, _ in found if other == name}
        figure, mean = _reported(found[0][3], set(own)).get(f"{scorer},{name}"), statistics.fmean(own.values())
        tags, cause = {"filter": name} if name else {}, f"takes the mean of its {plural(len(own), 'task')}"
        if isinstance(figure, int | float):
            yield StatedFigure("The harness", figure, [cause] * (len(own) > 1 and math.isclose(figure, mean)), tags)
        elif len(own) > 1:
            yield StatedFigure("With weight_by_size off, the harness", mean, [cause], tags)


def _scorers(rows: ToolRows) -> list[str]:
    """The metrics that mark each example right or wrong, with the usual one first."""
    given = rows.given
    (listed,) = rows.one(f.min(inside(rows["metrics"], "$[*]")))
    names = listed or [column.name for column in given.table.named if column.name not in _NO_METRICS]
    if not names:
        return []
    are_marks = rows.one(*(f.bool_and(f.coalesce(as_number(rows[name]).in_([0, 1]), sa.false())) for name in names))
    found = [name for name, is_mark in zip(names, are_marks, strict=True) if is_mark]
    return sorted(found, key=lambda name: (*_PREFERRED, name).index(name))


def _with_choices(rows: ToolRows) -> ToolRows:
    """Adds each choice's text and log-likelihood, and the place of the one that the harness would pick, from 1."""
    likelihoods = each(inside(rows["filtered_resps"], "$[*][0]"), lambda text: sa.try_cast(text, sa.Double))
    # Early versions wrote the arguments as lists.
    arguments = rows["arguments"]
    texts = when(f.prefix(arguments, "["), inside(arguments, "$[*][1]"), inside(arguments, "$.*.arg_1"))
    rows = rows.adding(all=likelihoods, texts=each(texts, lambda text: f.regexp_replace(text, "^ ", "")))
    # For mutual information, the choices are asked again without their context.
    size = f.len(rows.c.all) // constant(2) if rows.given.has("acc_mutual_info") else f.len(rows.c.all)
    size = sa.cast(size, sa.BigInteger)
    return rows.adding(
        size=size, likelihoods=f.array_slice(rows.c.all, 1, size), texts=f.array_slice(rows.c.texts, 1, size)
    )


def _picked(rows: ToolRows, scorer: str | None) -> Expr:
    def merit(value: Expr, place: Expr) -> Expr:
        text = f.list_extract(rows.c.texts, place)
        by_scorer: dict[str, Expr] = {
            "acc_norm": divide(value, f.length(text)),
            "acc_bytes": divide(value, f.strlen(text)),
            "acc_mutual_info": value - f.list_extract(rows.c.all, place + rows.c.size),
        }
        return by_scorer.get(scorer or "", value)

    merits = each(rows.c.likelihoods, merit)
    return f.list_position(merits, f.list_max(merits))  # type: ignore[no-any-return]


def _with_gold(rows: ToolRows) -> ToolRows | None:
    """The target is written as text, so "1" may be a choice's place or its text. The marks tell which."""
    by_place = when(f.regexp_full_match(rows["target"], r"\d{1,6}"), sa.try_cast(rows["target"], sa.Integer) + 1)
    by_text = f.list_position(each(rows.c.texts, lambda text: trimmed(text)), trimmed(rows["target"]))
    for gold in (by_place, by_text):
        agrees = rows.c.mark.is_(None) | ((rows.c.mark == constant(1)) == (gold == rows.c.picked))
        if rows.always(gold.between(1, rows.c.size) & rows.c.picked.is_not(None) & agrees):
            return rows.adding(gold=gold)
    return None


def _choice_table(rows: ToolRows, fields: list[str], notes: list[Note], **defaults: Any) -> Table:
    """Choices that every example shares are the classes. Otherwise their places are, from 0 as in the log."""
    given = rows.given
    kinds, texts, fewest, most = rows.one(
        f.count(rows.c.texts.distinct()), f.min(rows.c.texts), f.min(rows.c.size), f.max(rows.c.size)
    )
    labels = [text.strip() for text in texts or ()]
    if kinds != 1 or len(set(labels) - {""}) != most:
        labels = [str(place) for place in range(most)]
    # The harness's F1 is that of the second of two choices.
    defaults |= {"positive": labels[1]} if most == 2 and given.has("f1") and not marks.is_rescored(given) else {}

    best = f.list_max(rows.c.likelihoods)
    rows = rows.adding(odds=each(rows.c.likelihoods, lambda value: f.exp(value - best)))
    rows = rows.adding(scores=each(rows.c.odds, lambda value: divide(value, f.list_sum(rows.c.odds))))
    rows = rows.adding(confidence=f.list_max(rows.c.scores), scores=lists.as_json(rows.c.scores))
    if (
        defaults["scorer"] in ("acc", None)
        and not marks.is_rescored(given)
        and rows.always(is_finite(rows.c.confidence))
    ):
        even = fewest == most
        defaults |= {"score": ("scores",), "classes": tuple(labels)} if even else {"confidence": "confidence"}
    truth, prediction = (f.list_extract(f.list_value(*labels), rows.c[name]) for name in ("gold", "picked"))
    return marks.answers_table(rows, truth, prediction, [*fields, "scores", "confidence"], notes, **defaults)


def _is_choice(rows: ToolRows) -> bool:
    """Each response is then a log-likelihood, and whether the continuation was the greedy one."""
    greedy = f.lower(inside(rows["filtered_resps"], "$[0][1]")).in_(["true", "false"])
    return rows.always(greedy & as_number(inside(rows["filtered_resps"], "$[0][0]")).is_not(None))


def _table(rows: ToolRows, fields: list[str], **defaults: Any) -> Table:
    given, scorers = rows.given, _scorers(rows)
    scorer, notes = marks.chosen_scorer(given, scorers), marks.other_scorers(given, scorers)
    defaults["scorer"] = scorer
    rows = rows.adding(mark=as_number(rows[scorer or ""]), target=rows["target"])
    if _is_choice(rows):
        rows = _with_choices(rows)
        rows = rows.adding(picked=_picked(rows, scorer))
        rows = rows.adding(choice=as_text(rows.c.picked - constant(1)))
        # An `acc` that is a fraction, as in TruthfulQA's mc2, is not the share of right choices.
        is_countable = scorer is not None or marks.is_rescored(given) or not given.has("acc")
        if is_countable and rows.always(rows.c.size > constant(1)) and (found := _with_gold(rows)):
            return _choice_table(found, [*fields, "choice"], notes, **defaults)
        rows = rows.adding(response=rows.c.choice, answer=as_text(sa.null()), answered=sa.true())
        fields = [*fields, "choice"]
    else:
        # Without `take_first`, a filter leaves a list.
        response = f.coalesce(inside(rows["filtered_resps"], "$[0][0]"), inside(rows["filtered_resps"], "$[0]"))
        response = f.nullif(trimmed(response), _INVALID)
        rows = rows.adding(response=response, answer=response, answered=response.is_not(None))
        fields, defaults = [*fields, "response"], defaults | {"keep": ("response",)}
    if scorer is None and not marks.is_rescored(given):
        raise EvalstoreError(
            f"{given.table.name} has no metric that marks each example right or wrong, as acc and exact_match do. To "
            f"compare its answers with their targets, give {flag('--prediction', fields[-1])} or "
            f"{flag('--find-label')}."
        )
    return marks.marked_table(rows, fields, notes, **defaults)


def adapt(given: ToolTable) -> Table | None:
    if not given.has("doc_id", "target", "filtered_resps"):
        return None
    rows = ToolRows.of(given)
    by_doc_id = given.truths is not None and roles.lookup(given.truths, "doc_id") is not None
    # A group such as MMLU has a file for each task, and each counts its documents from 0.
    size, distinct = rows.one(f.count(), f.count(f.row(rows["doc_id"], rows["filter"]).distinct()))
    identity = f.concat_ws(":", rows["doc_id"], f.left(rows["doc_hash"], 8)) if distinct < size else rows["doc_id"]
    rows = rows.adding(id=identity)
    if given.has("doc_hash"):
        rows = marks.with_content(rows, rows["doc_hash"], rows.c.id)
    defaults: dict[str, Any] = {"id": "doc_id"} if by_doc_id else {}
    defaults |= {"slice": ("task",)} if rows.one(f.count(rows["task"].distinct()))[0] > 1 else {}
    table = _table(rows, ["id"], **defaults)
    if scorer := table.defaults["scorer"]:
        table = marks.with_figures(given, table, _figures(rows, scorer))
    return replace(table, runs_by=("filter",)) if given.has("filter") else table
