"""The options of `ingest`, which are also the keys of a batch job."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Any, Self

from evalstore.columns.shapes import SHAPES, Shape
from evalstore.errors import EvalstoreError
from evalstore.interface import values
from evalstore.interface.options import COMMON, Options, ValueType, option
from evalstore.interface.values import COLUMN, COLUMNS, LABEL, LABELS, PAIRS, SOURCE, SWITCH, TEXT, TEXTS, TIME
from evalstore.text.flags import flag
from evalstore.text.spelling import clean, key_of
from evalstore.text.wording import quoted

DEFAULT_THRESHOLD = 0.5
_RUN, _FILE, _COLUMNS, _LABELS, _SCORES = "The run", "Reading the file", "Columns", "Labels", "Scores"
_TRUTH = "Where the truth is"
_SCHEME = values.choice(
    {name: name for name in ("iob1", "iob2", "ioe", "bioes")}, "str", bilou="bioes", iobes="bioes", bio="iob2"
)


def _names(value: Any, named_by: str) -> tuple[str, ...]:
    names = tuple(str(name).strip() for name in (value if isinstance(value, list | tuple) else str(value).split(",")))
    if not any(names) or len(set(filter(None, names))) < sum(map(bool, names)):
        raise EvalstoreError(f"{named_by} needs a different name for each column, as in truth,prediction,text.")
    return names


def _replacements(value: Any, named_by: str) -> dict[str, str]:
    """The sign in a label such as <=50K doesn't part FROM from TO. An empty FROM is a blank, an empty TO no label."""
    found: dict[str, str] = {}
    for entry in value.items() if isinstance(value, Mapping) else values.texts(value):
        pair = re.split(r"(?<=[^<>!])=", entry, maxsplit=1) if isinstance(entry, str) else entry
        pair = str(entry).split("=") if len(pair) < 2 else pair
        old, new = ("" if part is None else clean(str(part)) for part in (pair if len(pair) == 2 else ("", "")))
        if len(pair) != 2 or not (old or new):
            raise EvalstoreError(f"{named_by} {quoted(entry)} is not of the form FROM=TO.")
        if found.setdefault(key_of(old), new) != new:
            raise EvalstoreError(
                f"{named_by} turns {quoted(old)} into both {quoted(found[key_of(old)])} and {quoted(new)}."
            )
    return dict(sorted(found.items()))


def _by_id(classes: Mapping[Any, Any], named_by: str) -> tuple[str, ...]:
    """The names of a model's `id2label` or `label2id`, in the order of their ids."""
    ids = [str(number) for number in range(len(classes))]
    pairs = [(key_of(str(key)), key_of(str(value))) for key, value in classes.items()]
    ways = {
        tuple(found[it] for it in ids) for found in (dict(pairs), {b: a for a, b in pairs}) if set(found) == set(ids)
    }
    if len(ways) != 1 or len(set(*ways)) < len(ids):
        raise EvalstoreError(
            f"As a mapping, {named_by} needs a different name for each id from 0 to {len(ids) - 1}. "
            "Or list the names in order."
        )
    return ways.pop()


def with_class_ids(given: Mapping[str, Any]) -> Mapping[str, Any]:
    """Options in which a mapping of classes also says that a label which is an id stands for that id's name."""
    if not isinstance(classes := given.get("classes"), Mapping):
        return given
    names = {str(number): name for number, name in enumerate(_by_id(classes, flag("--class")))}
    # Where names are numbers too, a label is taken to be a name.
    ids = {} if set(names) & set(names.values()) else names
    labels = {"positive": ids.get(key_of(str(given["positive"])), given["positive"])} if "positive" in given else {}
    own = _replacements(given.get("map") or {}, flag("--map"))
    return {
        **given,
        **labels,
        "classes": tuple(names.values()),
        "map": {number: own.get(name, name) for number, name in ids.items()} | own,
    }


_CLASSES = ValueType("Label | Iterable[Label] | Replacements", list[str], LABELS.read)
_MATCH = values.choice({"exact": None, "overlap": "overlap"})
_SIDE = values.choice({side: side for side in ("truth", "prediction")})
_NAMES = ValueType("Texts", str, _names)
_MAP = ValueType("Replacements", list[str], _replacements)


@dataclass(frozen=True)
class IngestOptions(Options):
    command = "ingest"

    name: str | None = option(TEXT, "N", "The run's name. Default: the file's stem.", group=COMMON)
    experiment: str = option(TEXT, "E", "The experiment that it belongs to. Default: default.", "default", group=COMMON)
    at: datetime | None = option(TIME, "TIME", "When it was evaluated, in ISO 8601. Default: now.", group=_RUN)
    tag: Mapping[str, str] = option(PAIRS, "KEY=VALUE", "A tag. Repeat for more.", {}, group=_RUN)
    name_from: str | None = option(TEXT, "COL", "Make a run of each value of this column, named by it.", group=_RUN)
    at_from: str | None = option(TEXT, "COL", "Make a run of each date or time in this column.", group=_RUN)
    tag_from: tuple[str, ...] = option(
        TEXTS, "COL", "Make a run of each value of this column, tagged with it. Repeat for more.", (), group=_RUN
    )
    step: int | None = option(values.integer(0, 2**53), "N", "Its step or epoch, if it is a checkpoint.", group=_RUN)
    step_from: str | None = option(TEXT, "COL", "Make a checkpoint of each step in this column.", group=_RUN)
    task: str = option(
        TEXT,
        "T",
        "single-label (the default), multi-label, spans, segmentation, ranking or fields.",
        "single-label",
        group=COMMON,
    )

    truth_file: Any = option(SOURCE, "FILE", "The truth, matched by id or else by position.", group=COMMON)
    test_set: str | None = option(TEXT, "NAME", "Score against this stored test set. See `truth`.", group=_TRUTH)
    partial: bool = option(
        SWITCH, "", "Cover only the run's own ids. Those with no truth yet are pending.", False, group=_TRUTH
    )
    skip_unlabelled: bool = option(SWITCH, "", "Leave out rows with an empty truth.", False, group=_TRUTH)

    encoding: str | None = option(TEXT, "NAME", "Such as cp1252 or utf-16. Default: UTF-8.", group=_FILE)
    sheet: str | None = option(TEXT, "NAME", "The sheet of a workbook that has several.", group=_FILE)
    records: str | None = option(TEXT, "PATH", "JSON: the path of the array that holds the examples.", group=_FILE)
    columns: tuple[str, ...] = option(
        _NAMES, "A,B,C", "The columns' names, for a file with no header.", (), group=_FILE
    )
    query: str | None = option(
        TEXT, "SQL", "One SELECT that gives the examples, from a database or a file's table `source`.", group=_FILE
    )
    scorer: str | None = option(
        TEXT, "NAME", "A harness log's scorer or metric, where it has several. Default: the first.", group=_FILE
    )
    spark: str | None = option(TEXT, "URL", "Count Parquet on a Spark cluster, and store only the counts.", group=_FILE)

    id: str | None = option(COLUMN, "COL", "The column of ids, or of queries.", group=COMMON)
    truth: str | None = option(COLUMN, "COL", "The column of true labels.", group=COMMON)
    prediction: str | None = option(COLUMN, "COL", "The column of predicted labels.", group=COMMON)
    weight: str | None = option(COLUMN, "COL", "Each row's importance.", group=_COLUMNS)
    count: str | None = option(COLUMN, "COL", "How many identical examples each row stands for.", group=_COLUMNS)
    slice: tuple[str, ...] = option(
        COLUMNS, "COL", "A column to break results down by. Repeat for more.", (), group=COMMON
    )
    keep: tuple[str, ...] = option(
        COLUMNS, "COL", "A column to show beside examples. Repeat for more.", (), group=COMMON
    )
    cluster: str | None = option(
        COLUMN, "COL", "The independent unit, such as a customer or document, for intervals and tests.", group=_COLUMNS
    )
    repeat: str | None = option(
        COLUMN,
        "COL",
        "Lets an id occur once for each value of this column. The id is then the cluster.",
        group=_COLUMNS,
    )
    measure: tuple[str, ...] = option(
        COLUMNS, "COL", "A number for each example, such as cost or latency. Repeat for more.", (), group=_COLUMNS
    )
    item: str | None = option(TEXT, "COL", "Ranking: the column of items.", group=_COLUMNS)
    rank: str | None = option(TEXT, "COL", "Ranking: order by this rank or distance, lowest first.", group=_COLUMNS)

    positive: str | None = option(LABEL, "LABEL", "The positive class, unless it is 1 or true.", group=COMMON)
    classes: tuple[str, ...] = option(
        _CLASSES, "LABEL", "The classes of a list of scores or flags, in order.", (), group=_LABELS, flags="--class"
    )
    ignore_case: bool = option(SWITCH, "", "Merge labels that differ only in case.", False, group=_LABELS)
    extract: str | None = option(
        TEXT, "REGEX", "Take each prediction from the first group of this pattern's last match.", group=_LABELS
    )
    map: Mapping[str, str] = option(
        _MAP, "FROM=TO", "Replace a label, in truth and predictions. Repeat for more.", {}, group=_LABELS
    )
    map_prediction: Mapping[str, str] = option(
        _MAP, "FROM=TO", "Replace a label in the predictions alone. Repeat for more.", {}, group=_LABELS
    )
    find_label: bool = option(SWITCH, "", "Look for the truth's labels in free-text answers.", False, group=_LABELS)
    ignore_label: tuple[str, ...] = option(
        LABELS, "LABEL", "Leave out the examples, tokens or items with this truth. Repeat for more.", (), group=_LABELS
    )
    background: tuple[str, ...] = option(
        LABELS, "LABEL", "A class such as no_relation, which is in no average. Repeat for more.", (), group=_LABELS
    )
    relevant_from: float | None = option(
        values.number(0), "GRADE", "Ranking: the least grade that is relevant. nDCG takes all grades.", group=_LABELS
    )
    match: str | None = option(
        _MATCH, "exact|overlap", "Spans: whether those of one type match where they only overlap.", group=_LABELS
    )
    inclusive_ends: str | None = option(
        _SIDE, "truth|prediction", "Spans: the side whose ends name a span's last place.", group=_LABELS
    )
    separator: str | None = option(TEXT, "S", "What parts the labels, or the ranked items, in a cell.", group=_LABELS)
    insist: bool = option(
        SWITCH, "", "Store it as it is, although its labels or scores look misread.", False, group=_LABELS
    )
    scheme: str | None = option(_SCHEME, "S", "Spans: read tags strictly, as iob1, iob2, ioe or bioes.", group=_LABELS)

    score: tuple[str, ...] = option(
        COLUMNS, "COL", "The positive class's score, one for each class, 'PREFIX*' or a list column.", (), group=COMMON
    )
    confidence: str | None = option(COLUMN, "COL", "The probability of the predicted class.", group=_SCORES)
    logits: bool = option(
        SWITCH, "", "The scores are logits. Softmax or the sigmoid makes probabilities of them.", False, group=_SCORES
    )
    threshold: float | None = option(
        values.number(), "T", "A score at or above this is positive. Default: 0.5.", group=_SCORES
    )

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> Self:
        return super().parse(with_class_ids(given))

    def check(self) -> None:
        for name in ("name", "experiment", "test_set"):
            if (value := getattr(self, name)) is not None and not value.strip():
                raise EvalstoreError(f"{self.flag(name)} can't be empty.")
        if self.name and self.name[0] == "@" and self.name[1:].isdecimal():
            raise EvalstoreError(f"A run can't be named {quoted(self.name)}, which is how ids are written.")
        for name in ("name", "at", "step"):
            if self.is_set(name) and self.is_set(f"{name}_from"):
                raise EvalstoreError(f"Give {self.flag(name)} or {self.flag(f'{name}_from')}, not both.")
        if both := [name for name in self.tag_from if name in self.tag]:
            raise EvalstoreError(
                f"{flag('--tag')} and {flag('--tag-from')} both set the tag {quoted(both[0])}. Give one of them."
            )
        if self.test_set is not None and (other := next((n for n in ("truth_file", "spark") if self.is_set(n)), None)):
            raise EvalstoreError(f"Give {flag('--test-set')} or {self.flag(other)}, not both.")
        if self.score and self.confidence:
            raise EvalstoreError(
                f"Give {flag('--score')} or {flag('--confidence')}, not both. The top score is the winner's confidence."
            )
        if self.logits and self.confidence:
            raise EvalstoreError(
                f"{flag('--logits')} is for {flag('--score')}. A winner's logit alone says nothing of its probability."
            )
        if self.threshold is not None and self.prediction:
            raise EvalstoreError(
                f"{flag('--threshold')} and {flag('--prediction')} both say what was predicted. Give one of them."
            )
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise EvalstoreError(
                    f"{flag('--encoding')} {quoted(self.encoding)} is unknown. Try cp1252 or utf-16."
                ) from None

    @property
    def shape(self) -> Shape:
        return SHAPES[self.task]

    @property
    def for_predictions(self) -> Self:
        """With all that renames a prediction as its `map`."""
        own = {old: self.map.get(key_of(new), new) for old, new in self.map_prediction.items()}
        return replace(self, map={**self.map, **own}) if own else self

    @property
    def cutoff(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    @property
    def splitting_columns(self) -> list[str]:
        return [name for name in (self.name_from, self.at_from, self.step_from, *self.tag_from) if name is not None]

    @property
    def named_columns(self) -> list[str]:
        """Every column that an option names."""
        single = (self.id, self.truth, self.prediction, self.weight, self.count, self.confidence, self.item, self.rank)
        several = (self.cluster, self.repeat, *self.slice, *self.keep, *self.measure, *self.score)
        return [name for name in (*single, *several, *self.splitting_columns) if name]

    def recorded(self) -> dict[str, Any]:
        """The options that shape a run and are not at their defaults. Equal ones make a repeat a retry."""
        elsewhere = ("name", "experiment", "at", "truth_file", "spark")
        return {name: getattr(self, name) for name in self.declared() if name not in elsewhere and self.is_set(name)}
