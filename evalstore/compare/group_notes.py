"""What a reader should know about the runs that groups are made of."""

from collections import defaultdict
from collections.abc import Hashable, Iterable, Mapping, Sequence
from decimal import Decimal

from evalstore.compare.members import FOLD_TAG, Members, settings_that_differ, tag_of
from evalstore.compare.options import Grouping
from evalstore.db.catalog import StoredRun
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import NUMBER, sort_key
from evalstore.text.wording import listing, plural, quoted, quoted_listing


def shown(value: str | None) -> str:
    return quoted("(none)" if value is None else value)


def _mixed(members: Members, options: Grouping) -> list[Note]:
    differing = {value: settings_that_differ(runs, options.fold) for value, runs in members.items()}
    if not (mixed := [shown(value) for value, tags in differing.items() if tags]):
        return []
    tags = list(dict.fromkeys(tag for found in differing.values() for tag in found))
    text = (
        f"The runs of {listing(mixed, 3)} differ in {listing(tags)}, and are averaged as if they were seeds of one "
        f"model. To keep them apart, use {flag('--group-by', ','.join([*options.group_by, *tags]))}."
    )
    return [Note("mixed_group", text)]


def _spelt_twice(runs: Sequence[StoredRun], tag: str) -> list[Note]:
    """Tags are text, so that versions 1.1 and 1.10 stay apart. But so do the learning rates 1e-5 and 0.00001."""
    spellings: defaultdict[Decimal, set[str]] = defaultdict(set)
    for value in {tag_of(run, tag) or "" for run in runs}:
        if NUMBER.fullmatch(value):
            spellings[Decimal(value)].add(value)
    if not (twice := [sorted(found) for _, found in sorted(spellings.items()) if len(found) > 1]):
        return []
    text = (
        f"The tag {quoted(tag)} has the values {quoted_listing(twice[0])}, which are counted apart. "
        "If they are one value, spell them alike with `evalstore tag`."
    )
    return [Note("tag_spelt_twice", text)]


def _of_seeds(members: Members, tests_lone_runs: bool) -> list[Note]:
    if not (lone := [shown(value) for value, group in members.items() if len(group) == 1]):
        return []
    text = f"{listing(lone)} {'has' if len(lone) == 1 else 'each have'} only one run, which "
    if tests_lone_runs:
        return [Note("group_of_one", f"{text}is tested as if its training varied as much as that of the others.")]
    text += (
        "can't show how much training varies, so there is no interval and no test. Add seeds, or compare single runs "
        f"without {flag('--group-by')}."
    )
    return [Note("group_of_one", text)]


def _of_folds(members: Members, tag: str) -> list[Note]:
    folds = {value: {str(tag_of(run, tag)) for run in runs} for value, runs in members.items()}
    every, notes = set[str]().union(*folds.values()), []
    lacking = [
        f"{shown(value)} lacks {quoted_listing(sorted(every - own, key=sort_key))}"
        for value, own in folds.items()
        if own != every
    ]
    if lacking:
        text = (
            f"The groups have different folds: {listing(lacking, 3)}. Two groups are tested on the folds that both "
            "have, and not at all with fewer than two. Each group's own mean is over all of its folds."
        )
        notes.append(Note("different_folds", text))
    elif len(every) == 1:
        notes.append(Note("group_of_one", "There is only one fold, so there is no interval and no test."))
    if len(every) > 1 and len({run.run.test_set for runs in members.values() for run in runs}) == 1:
        text = (
            "Every fold seems to have the same test set, as stratified folds without ids also can. If these are "
            f"models that were tested on one held-out set, leave out {flag('--fold')}: they are then taken as seeds, "
            "and that set's own luck is allowed for."
        )
        notes.append(Note("folds_share_a_test_set", text))
    return notes


def of_members(members: Members, options: Grouping, tests_lone_runs: bool) -> list[Note]:
    runs = [run for group in members.values() for run in group]
    tags = [*options.group_by, *filter(None, [options.fold])]
    notes = _of_folds(members, options.fold) if options.fold else _of_seeds(members, tests_lone_runs)
    return [*notes, *_mixed(members, options), *(note for tag in tags for note in _spelt_twice(runs, tag))]


def different_test_sets(runs: Sequence[StoredRun], fold: str | None) -> Note:
    """For runs that are set against each other, and share too few examples to be compared on those."""
    if fold:
        folds = sorted({str(tag_of(run, fold)) for run in runs}, key=sort_key)
        text = (
            f"The runs with {fold} = {quoted_listing(folds)} were not all scored on the same examples and truth, "
            "so a gap may come from the split."
        )
        return Note("different_test_sets", text)
    text = "These runs were not all scored on the same test set, so a gap may come from the data."
    tags = (tag for run in runs for tag in run.run.tags if FOLD_TAG.fullmatch(tag))
    return Note(
        "different_test_sets",
        f"{text} If they are folds of a cross-validation, add {flag('--fold', next(tags, 'TAG'))}.",
    )


def shared_examples(pairs: Iterable[tuple[str | None, str | None, int]]) -> Note:
    """Each pair of groups comes with the number of examples that it is tested on."""
    each = (f"{shown(first)} and {shown(second)} on {plural(size, 'example')}" for first, second, size in pairs)
    text = (
        "Groups whose test sets differ are tested on the examples that all their runs have "
        f"unchanged: {listing(each, 3)}. Each group's own mean is over its entire runs."
    )
    return Note("shared_examples", text)


def repeated_folds(members: Members, splits: Mapping[int, Hashable], folds: float) -> list[Note]:
    if (count := len(set(splits.values()))) < folds + 1:
        return []
    text = (
        f"The {count:,} test sets overlap, so they are tested as a repeated {round(folds, 1):g}-fold cross-validation."
    )
    if any(len({splits[run.id] for run in runs}) < count for runs in members.values()):
        text += " Not every group has them all, and two groups are tested only on those with the same fold and seed."
    return [Note("repeated_folds", text)]
