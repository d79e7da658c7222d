"""Which runs make up each group."""

import re
from collections import defaultdict
from collections.abc import Hashable, Mapping, Sequence

import sqlalchemy as sa

from evalstore.compare.options import Grouping
from evalstore.db import catalog, tables
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.db.sql import among
from evalstore.errors import EvalstoreError
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import sort_key
from evalstore.text.wording import listing, nearest, plural, quoted, quoted_listing

# Tags that tell apart the runs of one configuration, by their usual names: `seed`, `train_seed`, `fold_id`...
FOLD_TAG = re.compile(r"(.*[\W_]|k)?fold([\W_]?(id|index))?", re.IGNORECASE)
_REPLICATE_TAG = re.compile(rf"{FOLD_TAG.pattern}|(.*[\W_])?(seed|random_state)|rep|repeat|repetition", re.IGNORECASE)

Members = Mapping[str | None, Sequence[StoredRun]]


def tag_of(run: StoredRun, tag: str) -> str | None:
    """`name` and `experiment` serve as tags too."""
    value: str | None = run.run.tags.get(tag, {"name": run.run.name, "experiment": run.run.experiment}.get(tag))
    return value


def replicate_tags(run: StoredRun) -> tuple[tuple[str, str], ...]:
    return tuple((tag, value) for tag, value in sorted(run.run.tags.items()) if _REPLICATE_TAG.fullmatch(tag))


def group_of(run: StoredRun, options: Grouping) -> str | None:
    """The values of the tags joined by commas, or None for a run with none of them."""
    values = [tag_of(run, tag) for tag in options.group_by]
    return None if set(values) == {None} else ",".join("(none)" if value is None else value for value in values)


def settings_that_differ(runs: Sequence[StoredRun], fold: str | None = None) -> list[str]:
    """The tags that tell apart runs of one seed and fold, as a learning rate does, and the experiment if that differs.

    A tag that is each run's own, such as a job's number, is not among them.
    """
    values: defaultdict[tuple[str, Hashable], set[str | None]] = defaultdict(set)
    tags = sorted({tag for run in runs for tag in run.run.tags})
    for run in runs:
        values["experiment", None].add(run.run.experiment)
        place = (replicate_tags(run), fold and tag_of(run, fold))
        for tag in tags if any(place) else ():
            values[tag, place].add(tag_of(run, tag))
    differing = dict.fromkeys(tag for (tag, _), found in values.items() if len(found) > 1)
    return [tag for tag in differing if tag == "experiment" or len({tag_of(run, tag) for run in runs}) < len(runs)]


def evident_grouping(runs: Sequence[StoredRun]) -> Grouping | None:
    """The grouping under which some of the runs differ only in a seed or a fold, if there is one."""
    varying = [
        tag for tag in sorted({tag for run in runs for tag, _ in replicate_tags(run)}) if _kinds(runs, [tag]) > 1
    ]
    folds = [tag for tag in varying if FOLD_TAG.fullmatch(tag) and all(tag_of(run, tag) for run in runs)]
    # Runs that were named after their files each have a name of their own, which says nothing.
    is_named = _kinds(runs, ["name"]) < len(runs)
    tags = list[str]()
    for tag in ["name"] * is_named + settings_that_differ(runs):
        tags += [tag] if _kinds(runs, [*tags, tag]) > _kinds(runs, tags) else []
    if not (tags or is_named) or _kinds(runs, [*tags, *varying]) == _kinds(runs, tags):
        return None
    return Grouping(group_by=tuple(tags or ["name"]), fold=next(iter(folds), None))


def _kinds(runs: Sequence[StoredRun], tags: Sequence[str]) -> int:
    return len({tuple(tag_of(run, tag) for tag in tags) for run in runs})


def distinct(session: Session, runs: Sequence[StoredRun], options: Grouping) -> tuple[list[StoredRun], list[Note]]:
    """`runs` without those that a later one repeats or replaces, which would count twice and narrow the spread."""
    table = tables.runs.c
    query = sa.select(table.run_id, table.digest).where(among(table.run_id, (run.id for run in runs)))
    digests = {row.run_id: row.digest for row in session.rows(query)}
    seen: set[Hashable] = set()
    dropped = set()
    for run in sorted(runs, key=lambda run: -run.id):
        fold = options.fold and tag_of(run, options.fold)
        place = (run.run.experiment, group_of(run, options), fold, replicate_tags(run))
        label = (*place, run.run.name, tuple(sorted(run.run.tags.items())))
        # The same predictions under the same label, or a label that names one seed or fold.
        marks: list[Hashable] = [(label, None if fold or replicate_tags(run) else digests[run.id])]
        if run.run.source is not None:
            # A file that was rewritten, or that was read again with other options.
            marks.append((label, run.run.source))
            marks.append((place, run.run.name, run.run.source, digests[run.id]))
        if seen.intersection(marks):
            dropped.add(run.id)
        seen.update(marks)
    kept = [run for run in runs if run.id not in dropped]
    if not dropped:
        return kept, []
    names = listing((f"{run.run.name} @{run.id}" for run in runs if run.id in dropped), 3)
    text = (
        f"Left out {plural(len(dropped), 'run')} that a later ingest repeats or replaces: {names}. To count such runs "
        f"apart, give each its own tag, as in {flag('--tag', 'seed=1')}."
    )
    return kept, [Note("ingested_again", text)]


def grouped(runs: Sequence[StoredRun], options: Grouping) -> Members:
    """Each group's runs in the order given."""
    known = {"name", "experiment", *(tag for run in runs for tag in run.run.tags)}
    for tag in (*options.group_by, *([options.fold] if options.fold else [])):
        if tag not in known:
            raise EvalstoreError(f"None of these runs has the tag {quoted(tag)}.{nearest(tag, known)}")
    members: defaultdict[str | None, list[StoredRun]] = defaultdict(list)
    for run in runs:
        members[group_of(run, options)].append(run)
    return dict(members)


def named(
    session: Session, names: Sequence[str], options: Grouping, experiment: str | None
) -> dict[str, Sequence[StoredRun]]:
    """The runs of each group that a user named."""
    members = grouped(catalog.require_runs(session, experiment, (), None), options)
    known = sorted((value for value in members if value is not None), key=sort_key)
    spelt = {",".join(part.strip() for part in value.split(",")): value for value in known}
    found = {}
    for name in names:
        value = name if name in members else spelt.get(",".join(part.strip() for part in name.split(",")))
        if value is None:
            hint = nearest(name, known) or f" The groups are {quoted_listing(known, 8)}."
            raise EvalstoreError(f"No run has {','.join(options.group_by)} = {quoted(name)}.{hint}")
        experiments = sorted({run.run.experiment for run in members[value]})
        if len(experiments) > 1:
            raise EvalstoreError(
                f"The group {quoted(name)} has runs in the experiments {quoted_listing(experiments)}. Choose one with "
                f"{flag('--experiment')}."
            )
        found[value] = members[value]
    return found


def hidden_runs(session: Session, runs: Sequence[StoredRun]) -> list[Note]:
    """Say where a name stands for several seeds or folds, of which `runs` holds only the newest."""
    notes, used = [], {run.id for run in runs}
    for run in {run.id: run for run in runs if replicate_tags(run)}.values():
        series = catalog.series_of(session, run.run)
        kinds = {replicate_tags(other) for other in series} - {()}
        shown = {replicate_tags(other) for other in series if other.id in used}
        if series[-1].id != run.id or len(shown) > 1 or len(kinds) < 2:
            continue
        varying = [tag for tag, _ in replicate_tags(run) if len({dict(kind).get(tag) for kind in kinds}) > 1]
        fold = next((f" {flag('--fold', tag)}" for tag in varying if FOLD_TAG.fullmatch(tag)), "")
        which = ", ".join(f"{tag}={value}" for tag, value in replicate_tags(run))
        settings = settings_that_differ(series)
        count = len(
            {(replicate_tags(it), *(tag_of(it, tag) for tag in settings)) for it in series if replicate_tags(it)}
        )
        text = (
            f"{quoted(run.run.name)} names {count} runs that differ in "
            f"{listing([*settings, *varying]) or 'their tags'}, and only the newest is used ({which}); compare "
            f"uses them all with {flag('--group-by', ','.join(['name', *settings]))}{fold}."
        )
        notes.append(Note("newest_of_several", text))
    return notes
