"""Inspect's logs: one JSON document, or a .eval file, which is a zip with a JSON document for each sample."""

import itertools
import json
import re
import sys
from dataclasses import replace
from typing import Any

import sqlalchemy as sa

from evalstore.columns import limits, lists, paths
from evalstore.columns.table import Column, InputFile, StatedFigure, Table, unreadable
from evalstore.db.sql import Expr, as_number, constant, each, f, is_finite, trimmed, when
from evalstore.errors import EvalstoreError
from evalstore.readers.formats import json_bounds, json_text
from evalstore.readers.tools import marks
from evalstore.readers.tools.base import ToolTable, is_json_lines
from evalstore.readers.tools.rows import ToolRows, as_text, inside
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.wording import plural, quoted

_START = re.compile(r'\s*\{(?:\s*"\w+"\s*:[^,{\[]*,)*\s*"eval"\s*:\s*\{')
# Most of a log's bytes, and read only where an option names them.
_BULKY = ("events", "events_data", "messages", "attachments", "timelines")
_HEADERS = ("header.json", "_journal/start.json")
# What the log says of itself travels with its samples, in a column of this name.
_LOG = "log"
_ABOUT = {
    "status": "$.status",
    "model": "$.eval.model",
    "task": "$.eval.task",
    "scores": "$.results.scores",
    "samples": "$.samples[0].id",
    "dataset_size": "$.eval.dataset.samples",
    "shuffled": "$.eval.dataset.shuffled",
    "ids": "$.eval.dataset.sample_ids",
}
_MARKS = {"C": 1.0, "P": 0.5, "I": 0.0, "N": 0.0}
_MEASURES = ("seconds", "tokens")


def _no_samples(source: InputFile) -> EvalstoreError:
    return EvalstoreError(f"{source.name} is an Inspect log with no samples. Run the task without `--no-log-samples`.")


def _about(source: InputFile, log: Expr) -> str:
    """What a log says of itself, as a small JSON object. `samples` is the first one's id."""
    found = sa.select(f.json_extract(log, f.list_value(*_ABOUT.values())).label("parts")).subquery()
    pairs = ((name, lists.item(found.c.parts, index)) for index, name in enumerate(_ABOUT, 1))
    return str(source.session.one(sa.select(as_text(f.json_object(*itertools.chain(*pairs)))).limit(1))[0])


def _described(samples: Table, about: str) -> Table:
    return replace(samples, columns=[*samples.columns, Column(_LOG, sa.literal(about))])


def _unpack(source: InputFile, archive: Any) -> Table | None:
    # A sample that was logged again has two members of one name, and the later one counts.
    members = {member.filename: member for member in archive.infolist()}
    header = next((members[name] for name in _HEADERS if name in members), None)
    if header is None:
        return None
    samples = [member for name, member in members.items() if name.startswith("samples/") and name.endswith(".json")]
    if not samples:
        raise _no_samples(source)
    for member in (header, *samples):
        if member.file_size > limits.LINE_BYTES:
            raise json_bounds.length_error(f"{source.name}, {member.filename},")
    if sum(member.file_size for member in samples) > limits.DOCUMENT_BYTES:
        raise EvalstoreError(
            f"{source.name} unpacks to more than the limit of {limits.DOCUMENT_BYTES // 10**6:,} MB. Run the task in "
            f"parts, with {flag('--limit')}."
        )

    def content(member: Any) -> bytes:
        # Asked for a size, zipfile unpacks no more than that, whatever the member claims to hold.
        with archive.open(member) as packed:
            return bytes(packed.read(limits.LINE_BYTES))

    lines = source.session.scratch_file()
    with lines.open("wb") as file:
        file.writelines(content(member).translate(None, b"\r\n") + b"\n" for member in samples)
    about = content(header)
    json_bounds.check_pieces(f"{source.name}, {header.filename}", [about])
    table = json_text.read(replace(source, path=lines, suffix=".jsonl"))
    table = replace(table, locate=lambda place: str(samples[place].filename))
    return _described(table, _about(source, sa.try_cast(sa.literal(about.decode(errors="replace")), sa.JSON)))


def _read_zip(source: InputFile) -> Table | None:
    if sys.version_info >= (3, 14):
        import zipfile

        from compression.zstd import ZstdError
    else:
        from backports.zstd import ZstdError, zipfile
    try:
        with zipfile.ZipFile(source.path) as archive:
            return _unpack(source, archive)
    except (zipfile.BadZipFile, ZstdError, NotImplementedError, RuntimeError) as error:
        if source.suffix in (".xlsx", ".xlsm"):
            return None
        raise unreadable(source.name, error) from error


def read(source: InputFile, start: str) -> Table | None:
    if start.startswith("PK\x03\x04"):
        return _read_zip(source)
    if not _START.match(start) or not re.search(r'"(version|status)"', start) or is_json_lines(source, start):
        return None
    documents = json_text.documents_of(source, 2)
    about = _about(source, documents.c.document)
    if json.loads(about)["samples"] is None:
        raise _no_samples(source)
    return _described(json_text.examples_in(source, documents, "samples", ["samples"]), about)


def _scorers(rows: ToolRows) -> dict[str, list[str]]:
    """The path to each scorer's value. One that gives several values is a scorer for each, as in `judge.tone`."""
    found: dict[str, list[str]] = {}
    scored = sa.select(rows["scores"]).where(f.prefix(rows["scores"], '{"')).order_by(rows.c.place).limit(50)
    for (text,) in rows.given.session.rows(scored):
        for name, score in json.loads(text).items():
            value = score.get("value") if isinstance(score, dict) else None
            keys = value if isinstance(value, dict) else ()
            found |= {f"{name}.{key}": [name, "value", key] for key in keys} or {name: [name, "value"]}
    return found


def _mark(value: Expr) -> Expr:
    """As Inspect turns a score into a number. NaN stands for a sample that the scorer passed over."""
    words = [(value == word, constant(mark)) for word, mark in _MARKS.items()]
    words += [(f.lower(value) == "yes", constant(1.0)), (f.lower(value) == "no", constant(0.0))]
    return sa.case(*words, else_=as_number(value))


def _completion(output: Expr) -> Expr:
    """Early versions wrote only the message, whose content is text or a list of parts."""
    content = "$.choices[0].message.content"
    parts = trimmed(f.array_to_string(inside(output, content + "[*].text"), "\n"))
    return f.coalesce(inside(output, "$.completion"), parts, inside(output, content))  # type: ignore[no-any-return]


def _figure(rows: ToolRows, log: dict[str, Any], path: list[str]) -> tuple[StatedFigure, list[str]]:
    """The figure in Inspect's viewer, and the keys of the metadata that it groups samples by."""
    mark = rows.c.mark
    size, marked, partial = rows.one(f.count(), f.count(mark), f.count().filter((mark > 0) & (mark < 1)))
    causes = [f"leaves out {plural(size - marked, 'sample')} with an error or no score"] if marked < size else []
    causes += [f"gives {plural(partial, 'sample')} partial credit"] if partial else []
    name = path[-1] if len(path) > 2 else path[0]
    entry: dict[str, Any] = next((entry for entry in log.get("scores") or () if entry.get("name") == name), {})
    if entry.get("reducer") not in (None, "mean"):
        causes.append(f"combines epochs by {quoted(entry['reducer'])} and not by their mean")
    metrics = entry.get("metrics") or {}
    grouped = [it for it in metrics.values() if "group_key" in (it.get("params") or {})]
    overall = [
        it
        for it in grouped
        if it["name"] == it["params"].get("all_label", "all")
        and re.search("accuracy|mean", str(it["params"].get("metric")))
    ]
    of_groups = [it for it in overall if it["params"].get("all") == "groups"]
    if of_groups:
        causes.append(f"takes the mean of each {quoted(of_groups[0]['params']['group_key'])} group's own accuracy")
    stated = (*of_groups, metrics.get("accuracy"), metrics.get("mean"), *overall)
    figure = next((it.get("value") for it in stated if it), None)
    keys = dict.fromkeys(f"metadata.{it['params']['group_key']}" for it in grouped)
    return StatedFigure("Inspect", figure if isinstance(figure, int | float) else None, causes), list(keys)


def _with_content(rows: ToolRows, log: dict[str, Any]) -> tuple[ToolRows, str | None]:
    """Inspect numbers samples that have no id by their place, after any shuffle. Shuffling choices moves the letters.

    The second value is a digest of the order, where the ids say nothing but that.
    """
    given, place = rows.given, sa.try_cast(rows["id"], sa.BigInteger)
    is_numbered = rows.always(place.between(1, log["dataset_size"] or 0))
    choices = inside(rows["choices"], "$[*]").cast(sa.ARRAY(sa.String))
    if not (is_numbered or rows.one(f.count(choices))[0]):
        return rows, None
    # Each message of a chat has a random id.
    chat = as_text(f.json_extract(sa.try_cast(rows["input"], sa.JSON), "$[*].content"))
    asked = f.coalesce(when(f.prefix(rows["input"], "[{"), chat), rows["input"]) if is_numbered else rows["id"]
    letters = f.coalesce(
        when(f.prefix(rows["target"], "["), inside(rows["target"], "$[*]")), f.list_value(rows["target"])
    )
    right = each(letters, lambda it: f.coalesce(when(f.length(it) == 1, f.list_extract(choices, f.ascii(it) - 64)), it))
    rows = marks.with_content(rows, as_text(f.json_array(asked, f.list_sort(choices), f.list_sort(right))), rows["id"])
    # Ids of the samples' own are shuffled along with them.
    ids = log["ids"] or ()
    if given.options.id or not (is_numbered and log["shuffled"] and list(ids) == sorted(ids)):
        return rows, None
    if given.is_truth or given.truth_is_elsewhere:
        raise EvalstoreError(
            f"The samples of {given.table.name} were shuffled and have no ids of their own, so they can't be matched "
            f"with another file's by number. Give each sample an id, or name one with {flag('--id')}, as in "
            f"{flag('--id')} metadata.key."
        )
    return rows, rows.one(f.left(f.sha256(f.string_agg(rows.c.content).aggregate_order_by(place)), 16))[0]


def _with_marks(rows: ToolRows, path: list[str], *, rescored: bool) -> ToolRows:
    """Adds the measures, and the fields that `marks.marked_table` needs."""
    target = rows["target"]
    one_of_one = f.prefix(target, '["') & (f.len(inside(target, "$[*]")) == constant(1))
    rows = rows.adding(
        target=when(one_of_one, inside(target, "$[0]"), target),
        value=inside(rows["scores"], paths.pointer(path)),
        answer=inside(rows["scores"], paths.pointer([path[0], "answer"])),
        response=_completion(rows["output"]),
        seconds=rows["total_time"],
        tokens=f.list_sum(inside(rows["model_usage"], "$.*.total_tokens").cast(sa.ARRAY(sa.BigInteger))),
    )
    mark = _mark(rows.c.value)
    gave_none = f.coalesce((rows.c.value == "N") | (rows.c.answer == ""), sa.false())
    gave_none = trimmed(rows.c.response).is_(None) if rescored else gave_none
    return rows.adding(mark=when(is_finite(mark), mark), answered=rows["error"].is_(None) & ~gave_none)


def adapt(given: ToolTable) -> Table | None:
    if not given.has(_LOG, "id", "epoch", "target"):
        return None
    rows = ToolRows.of(given.without(*_BULKY))
    first, last = rows.one(f.min(rows[_LOG]), f.max(rows[_LOG]))
    if not str(first).startswith('{"status":'):
        return None
    if first != last:
        raise EvalstoreError(f"A folder is one run, but {given.table.name} holds several Inspect logs. Name the files.")
    log, scorers = json.loads(first), _scorers(rows)
    scorer, rescored = marks.chosen_scorer(given, list(scorers)), marks.is_rescored(given)
    if scorer is None and not rescored:
        raise EvalstoreError(
            f"{given.table.name} has no scores. Run `inspect score` on it, or give {flag('--find-label')}."
        )
    path = scorers.get(scorer or "", [""])
    rows = _with_marks(rows, path, rescored=rescored)
    rows, shuffle = _with_content(rows, log)

    notes = marks.other_scorers(given, list(scorers))
    if not rescored:
        rows.refuse(
            (rows.c.value != "NaN") & ~f.coalesce(rows.c.mark.between(0, 1), sa.false()),
            lambda row: (
                f"has the score {quoted(row.value)} from {quoted(scorer)}, which is no mark of right or wrong. Choose "
                f"another scorer with {flag('--scorer')}, or name the answer with {flag('--prediction')}."
            ),
        )
    figure, groups = _figure(rows, log, path)
    if log["status"] != "success":
        text = f"The log's status is {quoted(log['status'] or 'started')}, so it may lack some of the task's samples."
        notes.append(Note("unfinished_log", text))
    defaults: dict[str, Any] = {"tag": {name: log[name] for name in ("model", "task") if isinstance(log[name], str)}}
    defaults |= {} if rows.always(rows["epoch"] == "1") else {"repeat": "epoch"}
    defaults |= {"slice": tuple(groups)} if groups else {}
    fields = ["answer", "response", *_MEASURES]
    kept = ("input", "response") if given.has("input") else ("response",)
    table = marks.marked_table(rows, fields, notes, keep=kept, measure=_MEASURES, scorer=scorer, **defaults)
    return marks.with_figures(given, replace(table, shuffle=shuffle), [figure])
