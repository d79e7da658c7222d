"""The store's tables as queries see them. `migrations/` creates them.

There are no foreign keys, which block deletes and ALTER in DuckDB, and no indexes, which slow loading.
Sums of examples come in threes: `n` examples, their summed weight `w`, and their summed squared weight `w2`,
from which follows the effective sample size. Slice 0 is the whole run. Times are UTC.
"""

from typing import Any

import sqlalchemy as sa

from evalstore.db.sql import Relation

metadata = sa.MetaData()

WHOLE_RUN = 0


def _table(name: str, /, **columns: Any) -> sa.Table:
    return sa.Table(name, metadata, *(sa.Column(column, kind) for column, kind in columns.items()))


_INTEGERS = sa.ARRAY(sa.Integer)
_DOUBLES = sa.ARRAY(sa.Double)
_TEXTS = sa.ARRAY(sa.String)
_SUMS = {"n": sa.BigInteger, "w": sa.Double, "w2": sa.Double}
_COUNTS = dict.fromkeys(["tp", "fp", "fn", "tn"], sa.Double)
# An example's place in its test set, and what only some runs have. A null weight or number of copies is 1.
# `content` is a digest of what the example asks, where its id may be no more than its place in a harness's log.
_EXAMPLE = {"run_id": sa.Integer, "position": sa.BigInteger, "example_id": sa.String}
EXTRAS: dict[str, Any] = {
    "weight": sa.Double,
    "copies": sa.BigInteger,
    "kept": _TEXTS,
    "scores": _DOUBLES,
    "cluster": sa.String,
    "measures": _DOUBLES,
    "content": sa.String,
}

# One fact about the store: its own id, the last run id given out, the digest of its views.
info = _table("evalstore_info", key=sa.String, value=sa.String)

# One run. `options`, `layout`, `tags` and `provenance` are JSON; `signature` covers content, truth file and options.
# A run whose file was rewritten is superseded, by the run with that UUID or by none.
# One on a test set is scored against `truth_version`, was stored under the first, and has its rows in `predictions`.
# `judge` names the models whose labels stand in for people's. `rater` is set only in the passing copy for `--rater`.
# The summaries of an `estimated` run are of all its examples. `needs_labels` says why its labels can't judge it.
# `author` is the login name of whoever ingested it, and `pulled` says that this was in another store.
runs = _table(
    "runs",
    run_id=sa.Integer,
    name=sa.String,
    experiment=sa.String,
    task=sa.String,
    evaluated_at=sa.DateTime,
    ingested_at=sa.DateTime,
    examples=sa.BigInteger,
    unanswered=sa.BigInteger,
    positive=sa.String,
    source=sa.String,
    truth_source=sa.String,
    digest=sa.String,
    signature=sa.String,
    test_set=sa.String,
    git_commit=sa.String,
    features=_TEXTS,
    warnings=_TEXTS,
    tags=sa.String,
    options=sa.String,
    layout=sa.String,
    uuid=sa.String,
    warning_codes=_TEXTS,
    superseded_at=sa.DateTime,
    superseded_by=sa.String,
    truth_name=sa.String,
    truth_version=sa.Integer,
    first_truth_version=sa.Integer,
    pending=sa.BigInteger,
    prediction_layout=sa.String,
    rater=sa.String,
    judge=sa.String,
    author=sa.String,
    pulled=sa.Boolean,
    estimated=sa.Boolean,
    needs_labels=sa.String,
    provenance=sa.String,
)

# One class of one run. Codes follow label order; `key` matches it across runs; a `declared` one always counts.
# A `background` one is in no average.
classes = _table(
    "classes",
    run_id=sa.Integer,
    code=sa.Integer,
    label=sa.String,
    key=sa.String,
    declared=sa.Boolean,
    positive=sa.Boolean,
    background=sa.Boolean,
)

# One value of one slice column. Only the largest are `counted`, which gives them summaries.
slices = _table(
    "slices", run_id=sa.Integer, slice_id=sa.Integer, name=sa.String, value=sa.String, counted=sa.Boolean, **_SUMS
)

# One combination of a true class, at most one predicted class and slices that a single-label run holds, as codes.
label_cells = _table(
    "label_cells", run_id=sa.Integer, cell=sa.Integer, truth=sa.Integer, prediction=sa.Integer, slices=_INTEGERS
)

# One example of a single-label run. Even a column of nulls slows loading, so runs with no extras have their own table.
plain_examples = _table("plain_examples", **_EXAMPLE, cell=sa.Integer)
label_examples = _table("label_examples", **_EXAMPLE, cell=sa.Integer, **EXTRAS)

# One example that holds several items: labels, spans, words or retrieved documents. `truth`, `prediction` and
# `detail` are the task's own text. `hits`, `extras` and `misses` hold a class code for each TP, FP and FN.
item_examples = _table(
    "item_examples",
    **_EXAMPLE,
    **EXTRAS,
    slices=_INTEGERS,
    truth=sa.String,
    prediction=sa.String,
    detail=sa.String,
    hits=_INTEGERS,
    extras=_INTEGERS,
    misses=_INTEGERS,
    tokens=sa.Integer,
    tokens_right=sa.Integer,
    ranks=_INTEGERS,
    gains=_DOUBLES,
    ideal=_DOUBLES,
)

# One test set. One without ids knows its examples by their place, from 1. `purged` columns are not pulled again.
test_sets = _table("test_sets", name=sa.String, task=sa.String, has_ids=sa.Boolean, purged=_TEXTS)

# One version of a test set, numbered as it came to this store. `settings` is JSON: the uses of columns that it adds.
# `parents` are the UUIDs of the versions that it was made on top of: several, after a pull has merged two stores' work.
# `root` is the first version that it goes back to, and is null in those of format 0002. A root `replaces` the roots of
# test sets that were deleted under its name, and was `awaited` by some runs.
# `given_name` is the name that it was made under, whatever it has here.
# `source` is the file or query that was read, `label_map` its `--map` as JSON, and `raters` those whose labels it gave.
truth_versions = _table(
    "truth_versions",
    test_set=sa.String,
    version=sa.Integer,
    uuid=sa.String,
    created_at=sa.DateTime,
    note=sa.String,
    settings=sa.String,
    **dict.fromkeys(["examples", "added", "changed", "retired", "changed_columns"], sa.BigInteger),
    parents=_TEXTS,
    given_name=sa.String,
    root=sa.String,
    replaces=_TEXTS,
    awaited=_TEXTS,
    source=sa.String,
    label_map=sa.String,
    raters=_TEXTS,
    labelled=sa.BigInteger,
)

# One id that a test set has held, or that a run on it waits for.
truth_ids = _table("truth_ids", test_set=sa.String, number=sa.BigInteger, example_id=sa.String)

# One value that a source gave an example: a ruling, a rater's or judge's label, or a column. A null ruling retires it.
# `depth` is -1 for a first value, and otherwise counts the corrections so far. The deepest holds, and then the latest.
# With no depth it changed nothing, and only records what its source said. It then has no version until one is made.
truth_values = _table(
    "truth_values",
    test_set=sa.String,
    version=sa.Integer,
    number=sa.BigInteger,
    field=sa.String,
    value=sa.String,
    source=sa.String,
    depth=sa.Integer,
)

# One answer of a run on a test set, as it was read. A partial run with its own truth has ids here, and no numbers.
predictions = _table(
    "predictions",
    run_id=sa.Integer,
    number=sa.BigInteger,
    example_id=sa.String,
    repeat=sa.String,
    prediction=sa.String,
    scores=_DOUBLES,
    measures=_DOUBLES,
    texts=_TEXTS,
)

# Examples of a run counted on Spark that have the same cell, score and cluster. Runs with neither have no rows here.
merged_examples = _table(
    "merged_examples",
    run_id=sa.Integer,
    position=sa.BigInteger,
    cell=sa.Integer,
    scores=_DOUBLES,
    cluster=sa.String,
    **_SUMS,
)

# Two runs that Spark joined, and how their examples overlap. `other_id` is the lower id. `scored` and `clustered` say
# what their cells hold, and `clusters` is set where the cells name only blocks of them.
joint_runs = _table(
    "joint_runs",
    run_id=sa.Integer,
    other_id=sa.Integer,
    **dict.fromkeys(["shared", "changed_truths", "unchanged", "clusters"], sa.BigInteger),
    chance=sa.Double,
    scored=sa.Boolean,
    clustered=sa.Boolean,
)

# Examples that have the same truth in two such runs, and are alike in each. Side 0 is that of `other_id`.
_SIDE = {"truth": sa.Integer, "prediction": sa.Integer, "slices": _INTEGERS, "scores": _DOUBLES}
joint_cells = _table(
    "joint_cells",
    run_id=sa.Integer,
    other_id=sa.Integer,
    **{f"{name}{side}": kind for side in (0, 1) for name, kind in _SIDE.items()},
    cluster=sa.String,
    **_SUMS,
)

# One non-empty cell of a slice's confusion matrix.
confusion = _table(
    "confusion", run_id=sa.Integer, slice_id=sa.Integer, truth=sa.Integer, prediction=sa.Integer, **_SUMS
)

# One class in one slice: summed weights, and summed squared weights. `tn` is null where a task has no negatives.
class_counts = _table(
    "class_counts",
    run_id=sa.Integer,
    slice_id=sa.Integer,
    code=sa.Integer,
    **_COUNTS,
    **{f"{name}2": kind for name, kind in _COUNTS.items()},
)

# The examples of a slice that have the same four counts of their own.
example_counts = _table("example_counts", run_id=sa.Integer, slice_id=sa.Integer, **_COUNTS, **_SUMS)

# One metric that class counts can't give, for a slice or (with a code) for a class in it.
stored_values = _table(
    "stored_values", run_id=sa.Integer, slice_id=sa.Integer, metric=sa.String, code=sa.Integer, value=sa.Double
)

# The metrics of one slice of an estimated run that its labels can't tell. A class's is named as in `recall[KEY]`.
unknown_values = _table("unknown_values", run_id=sa.Integer, slice_id=sa.Integer, metrics=_TEXTS)

# The bootstrap mean and standard deviation of one metric of a run, from which history draws its bands.
# `units` is the effective number of clusters, where it was those that were drawn.
spreads = _table(
    "spreads",
    run_id=sa.Integer,
    metric=sa.String,
    code=sa.Integer,
    mean=sa.Double,
    deviation=sa.Double,
    units=sa.Double,
)

# A cache: what a run predicted for all its examples, and the truths so far, as the JSON of a `Profile`.
profiles = _table("profiles", run_id=sa.Integer, profile=sa.String)

# One outcome of the gate. `settings` and `rules` are JSON. `test_sets` holds the fingerprints that the run and its
# baseline then had, which tells a batch whether a new truth calls for a new check.
checks = _table(
    "checks",
    check_id=sa.Integer,
    run_id=sa.Integer,
    baseline_id=sa.Integer,
    checked_at=sa.DateTime,
    passed=sa.Boolean,
    settings=sa.String,
    rules=sa.String,
    truth_version=sa.Integer,
    test_sets=sa.String,
)

# One decision that a run is the new normal. One `of_drift` is about its predictions, and not what its labels will show.
acceptances = _table("acceptances", run_id=sa.Integer, accepted_at=sa.DateTime, note=sa.String, of_drift=sa.Boolean)

# One tag that was set, or removed with a null value, after its run was stored. Between stores, the latest holds.
tag_changes = _table("tag_changes", run_id=sa.Integer, key=sa.String, value=sa.String, changed_at=sa.DateTime)

# One run that has an id here and no data: it was deleted, or a pulled check names it and it has yet to arrive.
absent_runs = _table("absent_runs", id=sa.Integer, uuid=sa.String, deleted=sa.Boolean)

# One version of a test set that was deleted here, so that a pull doesn't bring it back. A root has its name.
deleted_versions = _table("deleted_versions", uuid=sa.String, test_set=sa.String)

# One file that a batch could not read, or whose run it could not check, with the series and time that it was for.
batch_errors = _table(
    "batch_errors",
    job=sa.String,
    path=sa.String,
    experiment=sa.String,
    name=sa.String,
    evaluated_at=sa.DateTime,
    message=sa.String,
    noticed_at=sa.DateTime,
    resolved_at=sa.DateTime,
)

# One setting of how old a series' newest run may be, and how long its runs may wait for their truth. The latest holds,
# and null seconds are no limit. A `retired` series expects no more runs.
_SERIES = {"experiment": sa.String, "name": sa.String}
max_ages = _table(
    "max_ages", **_SERIES, seconds=sa.Double, wait_seconds=sa.Double, set_at=sa.DateTime, retired=sa.Boolean
)

# One spell in which a batch found that a series had no run to judge. `back_at` is the time of the run that ended it.
outages = _table(
    "outages", **_SERIES, reason=sa.String, **dict.fromkeys(["since", "back_at", "noticed_at"], sa.DateTime)
)

# One attempt to tell a channel of a series' status. `channel` is too short a digest of its URL to give that away.
alerts = _table(
    "alerts",
    **_SERIES,
    channel=sa.String,
    health=sa.String,
    reason=sa.String,
    since=sa.DateTime,
    sent_at=sa.DateTime,
    delivered=sa.Boolean,
)

# A cache: one metric of a run and of the run before it, on the examples that their two test sets share.
shared_values = _table(
    "shared_values",
    run_id=sa.Integer,
    earlier_id=sa.Integer,
    test_sets=sa.String,
    metric=sa.String,
    shared=sa.BigInteger,
    changed_truths=sa.BigInteger,
    earlier_value=sa.Double,
    value=sa.Double,
)

# The content last seen at one path by a batch job, once for each run that it gave; a truth file gives none. It outlives
# its run, so that a deleted run stays deleted. While `stamp`, the files' sizes and times, holds, they are not read.
# `seen_at` is when anything but the stamp last changed, and `batch` is the batch file that took it in.
batch_files = _table(
    "batch_files",
    job=sa.String,
    path=sa.String,
    digest=sa.String,
    ingested_as=sa.Integer,
    truth_digest=sa.String,
    stamp=sa.String,
    seen_at=sa.DateTime,
    batch=sa.String,
)

# The rows of runs that brought their own truth, and what follows from any run's rows and truth.
OWN_ROWS = (label_cells, plain_examples, label_examples, item_examples)
CACHES = (spreads, profiles)
SUMMARIES = (classes, slices, confusion, class_counts, example_counts, stored_values, unknown_values, *CACHES)
PER_TEST_SET = (truth_versions, truth_ids, truth_values)
PER_RUN = tuple(table for table in metadata.tables.values() if "run_id" in table.c)


def rows_of(table: sa.Table, run_id: int) -> Relation:
    return sa.select(table).where(table.c.run_id == run_id).subquery()
