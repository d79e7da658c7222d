"""The options of `ingest`, which are also the keys of a batch job."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import datetime
from typing import Any

from evalstore.errors import EvalstoreError
from evalstore.options import values
from evalstore.options.base import Options, option
from evalstore.options.values import (
    COLUMN,
    COLUMNS,
    LABEL,
    LABELS,
    PAIRS,
    SOURCE,
    SWITCH,
    TEXT,
    TIME,
)
from evalstore.text.wording import quoted

DEFAULT_THRESHOLD = 0.5
_RUN, _FILE, _COLUMNS, _LABELS, _SCORES = "The run", "Reading the file", "Columns", "Labels", "Scores"
_TRUTH = "Where the truth is"
_SCHEME = values.choice(
    {name: name for name in ("iob1", "iob2", "ioe", "bioes")}, "str", bilou="bioes", iobes="bioes", bio="iob2"
)


@dataclass(frozen=True)
class IngestOptions(Options):
    command = "ingest"

    name: str | None = option(TEXT, "N", "The run's name. Default: the file's stem.", group=_RUN)
    experiment: str = option(TEXT, "E", "The experiment that it belongs to. Default: default.", "default", group=_RUN)
    at: datetime | None = option(TIME, "TIME", "When it was evaluated, in ISO 8601. Default: now.", group=_RUN)
    tag: Mapping[str, str] = option(PAIRS, "KEY=VALUE", "A tag. Repeat for more.", {}, group=_RUN)
    task: str = option(
        TEXT,
        "T",
        "single-label (the default), multi-label, spans, segmentation or ranking.",
        "single-label",
        group=_RUN,
    )

    truth_file: Any = option(SOURCE, "FILE", "The truth, matched by id or else by position.", group=_TRUTH)
    skip_unlabelled: bool = option(SWITCH, "", "Leave out rows with an empty truth.", False, group=_TRUTH)

    encoding: str | None = option(TEXT, "NAME", "Such as cp1252 or utf-16. Default: UTF-8.", group=_FILE)
    sheet: str | None = option(TEXT, "NAME", "The sheet of a workbook that has several.", group=_FILE)
    spark: str | None = option(TEXT, "URL", "Count Parquet on a Spark cluster, and store only the counts.", group=_FILE)

    id: str | None = option(COLUMN, "COL", "The column of ids, or of queries.", group=_COLUMNS)
    truth: str | None = option(COLUMN, "COL", "The column of true labels.", group=_COLUMNS)
    prediction: str | None = option(COLUMN, "COL", "The column of predicted labels.", group=_COLUMNS)
    weight: str | None = option(COLUMN, "COL", "Each row's importance.", group=_COLUMNS)
    count: str | None = option(COLUMN, "COL", "How many identical examples each row stands for.", group=_COLUMNS)
    slice: tuple[str, ...] = option(
        COLUMNS, "COL", "A column to break results down by. Repeat for more.", (), group=_COLUMNS
    )
    keep: tuple[str, ...] = option(
        COLUMNS, "COL", "A column to show beside examples. Repeat for more.", (), group=_COLUMNS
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
    rank: str | None = option(TEXT, "COL", "Ranking: order by this column, lowest first.", group=_COLUMNS)

    positive: str | None = option(LABEL, "LABEL", "The positive class, unless it is 1 or true.", group=_LABELS)
    classes: tuple[str, ...] = option(
        LABELS, "LABEL", "The classes of a list of scores or flags, in order.", (), group=_LABELS, flags="--class"
    )
    ignore_case: bool = option(SWITCH, "", "Merge labels that differ only in case.", False, group=_LABELS)
    separator: str | None = option(TEXT, "S", "What parts the labels, or the ranked items, in a cell.", group=_LABELS)
    scheme: str | None = option(_SCHEME, "S", "Spans: read tags strictly, as iob1, iob2, ioe or bioes.", group=_LABELS)

    score: tuple[str, ...] = option(
        COLUMNS, "COL", "The positive class's score, one for each class, 'PREFIX*' or a list column.", (), group=_SCORES
    )
    confidence: str | None = option(COLUMN, "COL", "The probability of the predicted class.", group=_SCORES)
    threshold: float | None = option(
        values.number(), "T", "A score at or above this is positive. Default: 0.5.", group=_SCORES
    )

    def check(self) -> None:
        for name in ("name", "experiment"):
            if (value := getattr(self, name)) is not None and not value.strip():
                raise EvalstoreError(f"{self.flag(name)} can't be empty.")
        if self.name and self.name[0] == "@" and self.name[1:].isdecimal():
            raise EvalstoreError(f"A run can't be named {quoted(self.name)}, which is how ids are written.")
        if self.score and self.confidence:
            raise EvalstoreError("Give --score or --confidence, not both. The top score is the winner's confidence.")
        if self.threshold is not None and self.prediction:
            raise EvalstoreError("--threshold and --prediction both say what was predicted. Give one of them.")
        if self.encoding is not None:
            try:
                "".encode(self.encoding)
            except LookupError:
                raise EvalstoreError(f"--encoding {quoted(self.encoding)} is unknown. Try cp1252 or utf-16.") from None

    @property
    def cutoff(self) -> float:
        return DEFAULT_THRESHOLD if self.threshold is None else self.threshold

    def recorded(self) -> dict[str, Any]:
        """The options that shape a run and are not at their defaults. Equal ones make a repeat a retry."""
        elsewhere = ("name", "experiment", "at", "truth_file", "spark")
        return {name: getattr(self, name) for name in self.declared() if name not in elsewhere and self.is_set(name)}
