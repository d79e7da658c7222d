"""Each command's options as keyword arguments. `make generate` writes this file from their declarations."""

from collections.abc import Iterable
from typing import Literal, TypedDict

from evalstore.interface.values import Label, Pairs, Replacements, RunRef, Texts, Values
from evalstore.text.output import PathLike
from evalstore.text.times import Moment


class Ingest(TypedDict, total=False):
    name: str | None
    """The run's name. Default: the file's stem."""
    experiment: str | None
    """The experiment that it belongs to. Default: default."""
    at: Moment | None
    """When it was evaluated, in ISO 8601. Default: now."""
    tag: Pairs | None
    """A tag. Repeat for more."""
    name_from: str | None
    """Make a run of each value of this column, named by it."""
    at_from: str | None
    """Make a run of each date or time in this column."""
    tag_from: Texts | None
    """Make a run of each value of this column, tagged with it. Repeat for more."""
    step: int | None
    """Its step or epoch, if it is a checkpoint."""
    step_from: str | None
    """Make a checkpoint of each step in this column."""
    task: str | None
    """single-label (the default), multi-label, spans, segmentation, ranking or fields."""
    truth_file: PathLike | Values | None
    """The truth, matched by id or else by position."""
    test_set: str | None
    """Score against this stored test set. See `truth`."""
    partial: bool | None
    """Cover only the run's own ids. Those with no truth yet are pending."""
    skip_unlabelled: bool | None
    """Leave out rows with an empty truth."""
    encoding: str | None
    """Such as cp1252 or utf-16. Default: UTF-8."""
    sheet: str | None
    """The sheet of a workbook that has several."""
    records: str | None
    """JSON: the path of the array that holds the examples."""
    columns: Texts | None
    """The columns' names, for a file with no header."""
    query: str | None
    """One SELECT that gives the examples, from a database or a file's table `source`."""
    scorer: str | None
    """A harness log's scorer or metric, where it has several. Default: the first."""
    spark: str | None
    """Count Parquet on a Spark cluster, and store only the counts."""
    id: str | Values | None
    """The column of ids, or of queries."""
    truth: str | Values | None
    """The column of true labels."""
    prediction: str | Values | None
    """The column of predicted labels."""
    weight: str | Values | None
    """Each row's importance."""
    count: str | Values | None
    """How many identical examples each row stands for."""
    slice: Texts | Values | None
    """A column to break results down by. Repeat for more."""
    keep: Texts | Values | None
    """A column to show beside examples. Repeat for more."""
    cluster: str | Values | None
    """The independent unit, such as a customer or document, for intervals and tests."""
    repeat: str | Values | None
    """Lets an id occur once for each value of this column. The id is then the cluster."""
    measure: Texts | Values | None
    """A number for each example, such as cost or latency. Repeat for more."""
    item: str | None
    """Ranking: the column of items."""
    rank: str | None
    """Ranking: order by this rank or distance, lowest first."""
    positive: Label | None
    """The positive class, unless it is 1 or true."""
    classes: Label | Iterable[Label] | Replacements | None
    """The classes of a list of scores or flags, in order."""
    ignore_case: bool | None
    """Merge labels that differ only in case."""
    extract: str | None
    """Take each prediction from the first group of this pattern's last match."""
    map: Replacements | None
    """Replace a label, in truth and predictions. Repeat for more."""
    map_prediction: Replacements | None
    """Replace a label in the predictions alone. Repeat for more."""
    find_label: bool | None
    """Look for the truth's labels in free-text answers."""
    ignore_label: Label | Iterable[Label] | None
    """Leave out the examples, tokens or items with this truth. Repeat for more."""
    background: Label | Iterable[Label] | None
    """A class such as no_relation, which is in no average. Repeat for more."""
    relevant_from: float | None
    """Ranking: the least grade that is relevant. nDCG takes all grades."""
    match: Literal["exact", "overlap"] | None
    """Spans: whether those of one type match where they only overlap."""
    inclusive_ends: Literal["truth", "prediction"] | None
    """Spans: the side whose ends name a span's last place."""
    separator: str | None
    """What parts the labels, or the ranked items, in a cell."""
    insist: bool | None
    """Store it as it is, although its labels or scores look misread."""
    scheme: str | None
    """Spans: read tags strictly, as iob1, iob2, ioe or bioes."""
    score: Texts | Values | None
    """The positive class's score, one for each class, 'PREFIX*' or a list column."""
    confidence: str | Values | None
    """The probability of the predicted class."""
    logits: bool | None
    """The scores are logits. Softmax or the sigmoid makes probabilities of them."""
    threshold: float | None
    """A score at or above this is positive. Default: 0.5."""


class Truth(TypedDict, total=False):
    replace: bool | None
    """Retire the examples that the file lacks."""
    overwrite: bool | None
    """Apply every row, even where that undoes a correction."""
    rater: str | None
    """The labels are this person's, and are kept beside other raters'."""
    rater_from: str | None
    """The file has a row for each example and rater. This column names the rater."""
    judge: str | None
    """The labels are this model's. They never override a person's."""
    note: str | None
    """Why this version was made."""
    adopt: RunRef | None
    """Create the test set from the truth that a stored run brought."""
    experiment: str | None
    """The experiment of that run, where its name is used in several."""
    delete: bool | None
    """Remove the test set and all its versions, if no run uses it."""
    purge: str | None
    """Remove a kept column's text from every version, for good."""
    changes: int | None
    """List the truths that this version changed, up to 1,000."""
    output: PathLike | None
    """Write the disputed examples as a review file."""
    task: str | None
    """single-label (the default), multi-label, spans, segmentation, ranking or fields."""
    skip_unlabelled: bool | None
    """Leave out rows with an empty truth."""
    encoding: str | None
    """Such as cp1252 or utf-16. Default: UTF-8."""
    sheet: str | None
    """The sheet of a workbook that has several."""
    records: str | None
    """JSON: the path of the array that holds the examples."""
    columns: Texts | None
    """The columns' names, for a file with no header."""
    query: str | None
    """One SELECT that gives the examples, from a database or a file's table `source`."""
    id: str | Values | None
    """The column of ids, or of queries."""
    truth: str | Values | None
    """The column of true labels."""
    weight: str | Values | None
    """Each row's importance."""
    count: str | Values | None
    """How many identical examples each row stands for."""
    slice: Texts | Values | None
    """A column to break results down by. Repeat for more."""
    keep: Texts | Values | None
    """A column to show beside examples. Repeat for more."""
    cluster: str | Values | None
    """The independent unit, such as a customer or document, for intervals and tests."""
    item: str | None
    """Ranking: the column of items."""
    positive: Label | None
    """The positive class, unless it is 1 or true."""
    classes: Label | Iterable[Label] | Replacements | None
    """The classes of a list of scores or flags, in order."""
    map: Replacements | None
    """Replace a label, in truth and predictions. Repeat for more."""
    ignore_label: Label | Iterable[Label] | None
    """Leave out the examples, tokens or items with this truth. Repeat for more."""
    separator: str | None
    """What parts the labels, or the ranked items, in a cell."""
    insist: bool | None
    """Store it as it is, although its labels or scores look misread."""
    background: Label | Iterable[Label] | None
    """A class such as no_relation, which is in no average. Repeat for more."""


class Runs(TypedDict, total=False):
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    experiment: str | None
    """Only this experiment's runs."""
    tag: Pairs | None
    """Only runs with this tag. Repeat for more."""
    since: Moment | None
    """Only runs evaluated since a date, or within a span such as 30d."""
    where: Texts | None
    """On a metric, a tag or `name`, as in 'macro_f1>0.8' or 'name~bert'. Repeat for more."""
    metric: Texts | None
    """Show this metric first. Repeat for more."""
    sort: str | None
    """Best first by a metric, or in a tag's order. Default: oldest first."""
    reverse: bool | None
    """List them in the opposite order."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""


class Metrics(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    resamples: int | None
    """How many random draws to make. Default: 2000."""
    seed: int | None
    """The seed of the draws. Default: 0."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    zero_division: Literal[0, 1, "0", "1", "skip"] | None
    """What an undefined value counts as in averages. Default: 0."""
    label: Label | Iterable[Label] | None
    """Average over these classes only. Repeat for more."""
    by: Texts | None
    """Break down by a slice column. Repeat for more."""
    k: int | Iterable[int] | None
    """A ranking's cutoff, or the K of top-K accuracy. Repeat for more."""
    threshold: float | None
    """Rescore the stored scores at this threshold."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    intervals: bool | None
    """Add 95% intervals."""


class Thresholds(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    label: Label | None
    """The class. Default: the positive one."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    min_precision: float | None
    """Find the most recall at this precision or more."""
    min_recall: float | None
    """Find the most precision at this recall or more."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    apply: RunRef | None
    """Store this other run again, cut at the chosen threshold."""
    name: str | None
    """The name of that new run. Default: its own, and -cut."""


class Compare(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    group_by: Texts | None
    """Take the runs that share these tags' values, or a `name`, as seeds of one group."""
    fold: str | None
    """With --group-by: the tag that names each run's cross-validation fold."""
    resamples: int | None
    """How many random draws to make. Default: 2000."""
    seed: int | None
    """The seed of the draws. Default: 0."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    margin: float | None
    """Say whether each run is shown to be at most this much worse."""
    detect: float | None
    """Say how many examples would show a gap of this size."""
    all_pairs: bool | None
    """Test every two of the runs, corrected together."""
    spark: str | None
    """Pair runs that were counted on Spark, by joining their source files there."""
    export: PathLike | None
    """Write every fixed, broken and always wrong example, as .csv or .parquet."""


class Examples(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    baseline: RunRef | None
    """Show this run's predictions too, and what changed from them."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    only: Literal["wrong", "right", "pending", "changed", "fixed", "broken", "improved", "worsened"] | None
    """wrong, right or pending; with a baseline also changed, fixed, broken, improved or worsened."""
    where: Pairs | None
    """truth, prediction, id, or a slice or kept column. Repeat for more."""
    label: str | None
    """Count only the mistakes in this class, for --only and --mistake."""
    mistake: str | None
    """Only examples with a false-negative or false-positive. For spans also missed, spurious..."""
    search: str | None
    """Only examples whose kept text holds this, in any case."""
    threshold: float | None
    """Rescore the stored scores at this threshold."""
    limit: int | None
    """How many to show. Default: 20."""
    offset: int | None
    """How many to pass over first."""
    output: PathLike | None
    """Write every example that matches, as .csv or .parquet."""


class Example(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    run: RunRef | None
    """A run that has the example."""
    test_set: str | None
    """Or the test set that has it."""
    limit: int | None
    """How many runs' answers to show. Default: 20."""
    offset: int | None
    """How many of the newest runs to pass over first."""


class Slices(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    resamples: int | None
    """How many random draws to make. Default: 2000."""
    seed: int | None
    """The seed of the draws. Default: 0."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    baseline: RunRef | None
    """Look for losses against this run."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    discover: bool | None
    """Search slice and kept columns, and crossings of two, for weak spots."""
    limit: int | None
    """How many to give. Default: every declared slice, or 5 findings."""


class Sample(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    size: int | None
    """How many examples to choose. Default: 100."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    output: PathLike | None
    """The review file to write, as .csv or .parquet."""
    seed: int | None
    """The seed of the draw. Default: 0."""


class Suspects(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    limit: int | None
    """How many to show. Default: 20."""
    output: PathLike | None
    """Write every suspect for review, as .csv or .parquet."""


class Report(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    group_by: Texts | None
    """Take the runs that share these tags' values, or a `name`, as seeds of one group."""
    fold: str | None
    """With --group-by: the tag that names each run's cross-validation fold."""
    resamples: int | None
    """How many random draws to make. Default: 2000."""
    seed: int | None
    """The seed of the draws. Default: 0."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    baseline: RunRef | None
    """The run that differences are from. Default: the first."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    beta: float | None
    """The beta of fbeta: how many times as important recall is."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    margin: float | None
    """A run that is at most this much worse is as good. Default: 0.01."""
    examples: int | None
    """Examples in the page for each class, confusion and slice. 0 leaves out all their text. Default: up to 5."""
    output: PathLike | None
    """The HTML page to write, or Markdown for .md and a LaTeX table for .tex."""


class Check(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    baseline: RunRef | None
    """Fail if the metric, a class or a slice is significantly worse."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    alpha: float | None
    """The chance of a false alarm, over all tests together. Default: 0.01."""
    tolerance: float | None
    """Let a significant drop pass if it is no larger than this."""
    margin: float | None
    """Fail unless the metric is shown to be at most this much worse than the baseline's."""
    min: Pairs | None
    """Fail if a metric is under a value. Repeat for more."""
    max: Pairs | None
    """Fail if a metric is over a value."""
    max_drop: Pairs | None
    """Fail if a metric is worse than the baseline's by more than this."""
    by: Texts | None
    """Hold the limits in each slice of this column too, unless it is small. Repeat for more."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    junit: PathLike | None
    """Write the outcome as JUnit XML."""
    markdown: PathLike | None
    """Write the outcome as Markdown."""
    spark: str | None
    """Pair runs that were counted on Spark, by joining their source files there."""


class Accept(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    note: str | None
    """Why this is the new normal. History shows it. Required."""


class History(TypedDict, total=False):
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""
    experiment: str | None
    """Only this experiment's series."""
    name: Texts | None
    """Only this series. Repeat for more."""
    metric: str | None
    """Such as macro_f1, accuracy or recall[fraud]. Default: the task's."""
    costs: PathLike | Values | None
    """A table of truth, prediction and cost, for expected_cost."""
    since: Moment | None
    """Only runs evaluated since a date, or within a span such as 30d."""
    output: PathLike | None
    """The HTML page to write, or Markdown for .md."""


class Batch(TypedDict, total=False):
    dry_run: bool | None
    """List the work, and do none of it."""


class Serve(TypedDict, total=False):
    port: int | None
    """0 takes any free one. Default: 8765, if that is free."""
    host: str | None
    """The address to listen on. Default: 127.0.0.1, this machine alone."""
    no_open: bool | None
    """Don't open a browser."""
    read_only: bool | None
    """Refuse every change to the store."""
    media: PathLike | None
    """Show the images and audio in this folder that kept columns name."""


class Push(TypedDict, total=False):
    experiment: str | None
    """Only the runs of this experiment, and their test sets."""
    dry_run: bool | None
    """Say what would move, and move nothing."""


class Pull(TypedDict, total=False):
    experiment: str | None
    """Only the runs of this experiment, and their test sets."""
    dry_run: bool | None
    """Say what would move, and move nothing."""


class MlflowExport(TypedDict, total=False):
    tracking_uri: str | None
    """The MLflow server. Default: $MLFLOW_TRACKING_URI."""
    experiment: str | None
    """Only the runs of this experiment."""
    to_experiment: str | None
    """The experiment in MLflow. Default: each run's own."""
    no_report: bool | None
    """Leave out each run's report, which quotes examples."""


class MlflowImport(TypedDict, total=False):
    tracking_uri: str | None
    """The MLflow server. Default: $MLFLOW_TRACKING_URI."""
    artifact: str | None
    """The predictions that each run logged, such as predictions.csv."""
    name: str | None
    """One name for all the runs. Default: each one's name in MLflow."""
    experiment: str | None
    """The experiment that they belong to here. Default: the one in MLflow."""
    at: Moment | None
    """When they were evaluated, in ISO 8601. Default: when each started."""
    tag: Pairs | None
    """A tag. Repeat for more."""
    name_from: str | None
    """Make a run of each value of this column, named by it."""
    at_from: str | None
    """Make a run of each date or time in this column."""
    tag_from: Texts | None
    """Make a run of each value of this column, tagged with it. Repeat for more."""
    step: int | None
    """Its step or epoch, if it is a checkpoint."""
    step_from: str | None
    """Make a checkpoint of each step in this column."""
    task: str | None
    """single-label (the default), multi-label, spans, segmentation, ranking or fields."""
    truth_file: PathLike | Values | None
    """The truth, matched by id or else by position."""
    test_set: str | None
    """Score against this stored test set. See `truth`."""
    partial: bool | None
    """Cover only the run's own ids. Those with no truth yet are pending."""
    skip_unlabelled: bool | None
    """Leave out rows with an empty truth."""
    encoding: str | None
    """Such as cp1252 or utf-16. Default: UTF-8."""
    sheet: str | None
    """The sheet of a workbook that has several."""
    records: str | None
    """JSON: the path of the array that holds the examples."""
    columns: Texts | None
    """The columns' names, for a file with no header."""
    query: str | None
    """One SELECT that gives the examples, from a database or a file's table `source`."""
    scorer: str | None
    """A harness log's scorer or metric, where it has several. Default: the first."""
    id: str | Values | None
    """The column of ids, or of queries."""
    truth: str | Values | None
    """The column of true labels."""
    prediction: str | Values | None
    """The column of predicted labels."""
    weight: str | Values | None
    """Each row's importance."""
    count: str | Values | None
    """How many identical examples each row stands for."""
    slice: Texts | Values | None
    """A column to break results down by. Repeat for more."""
    keep: Texts | Values | None
    """A column to show beside examples. Repeat for more."""
    cluster: str | Values | None
    """The independent unit, such as a customer or document, for intervals and tests."""
    repeat: str | Values | None
    """Lets an id occur once for each value of this column. The id is then the cluster."""
    measure: Texts | Values | None
    """A number for each example, such as cost or latency. Repeat for more."""
    item: str | None
    """Ranking: the column of items."""
    rank: str | None
    """Ranking: order by this rank or distance, lowest first."""
    positive: Label | None
    """The positive class, unless it is 1 or true."""
    classes: Label | Iterable[Label] | Replacements | None
    """The classes of a list of scores or flags, in order."""
    ignore_case: bool | None
    """Merge labels that differ only in case."""
    extract: str | None
    """Take each prediction from the first group of this pattern's last match."""
    map: Replacements | None
    """Replace a label, in truth and predictions. Repeat for more."""
    map_prediction: Replacements | None
    """Replace a label in the predictions alone. Repeat for more."""
    find_label: bool | None
    """Look for the truth's labels in free-text answers."""
    ignore_label: Label | Iterable[Label] | None
    """Leave out the examples, tokens or items with this truth. Repeat for more."""
    background: Label | Iterable[Label] | None
    """A class such as no_relation, which is in no average. Repeat for more."""
    relevant_from: float | None
    """Ranking: the least grade that is relevant. nDCG takes all grades."""
    match: Literal["exact", "overlap"] | None
    """Spans: whether those of one type match where they only overlap."""
    inclusive_ends: Literal["truth", "prediction"] | None
    """Spans: the side whose ends name a span's last place."""
    separator: str | None
    """What parts the labels, or the ranked items, in a cell."""
    insist: bool | None
    """Store it as it is, although its labels or scores look misread."""
    scheme: str | None
    """Spans: read tags strictly, as iob1, iob2, ioe or bioes."""
    score: Texts | Values | None
    """The positive class's score, one for each class, 'PREFIX*' or a list column."""
    confidence: str | Values | None
    """The probability of the predicted class."""
    logits: bool | None
    """The scores are logits. Softmax or the sigmoid makes probabilities of them."""
    threshold: float | None
    """A score at or above this is positive. Default: 0.5."""


class Tag(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    remove: Texts | None
    """A tag to remove. Repeat for more."""


class Export(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    truth_version: int | None
    """Score against this version of the test set, not the newest."""
    rater: str | None
    """Score against the labels of this rater or judge alone."""


class Delete(TypedDict, total=False):
    experiment: str | None
    """The experiment, where a name is used in several."""
    dry_run: bool | None
    """Say which runs are meant, and delete none."""
