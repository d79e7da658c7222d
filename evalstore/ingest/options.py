"""The options of `ingest`, checked once, whether they come from the shell, a batch file or Python."""

import dataclasses
import os
from collections.abc import Mapping
from dataclasses import dataclass, field
from datetime import datetime
from typing import Any

from evalstore.arguments import finite, pairs, texts
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.tasks.spans import SCHEMES
from evalstore.times import parse_time
from evalstore.wording import listing, nearest, quoted

DEFAULT_THRESHOLD = 0.5

_SEVERAL = ("slice", "keep", "score", "classes")
_SWITCHES = ("ignore_case", "skip_unlabelled")
_CLASSIFYING = ("single-label", "multi-label")
# Options that only some tasks read. Any other task refuses them, where it would otherwise ignore them.
_ONLY_FOR = {
    "score": (*_CLASSIFYING, "ranking"),
    "confidence": ("single-label",),
    "threshold": _CLASSIFYING,
    "classes": _CLASSIFYING,
    "separator": ("multi-label", "ranking"),
    "positive": (*_CLASSIFYING, "spans"),
    "ignore_case": (*_CLASSIFYING, "spans"),
    "scheme": ("spans",),
    "item": ("ranking",),
    "rank": ("ranking",),
    "spark": ("single-label",),
}


def flag(option: str) -> str:
    return "--class" if option == "classes" else "--" + option.replace("_", "-")


@dataclass(frozen=True)
class Options:
    name: str | None = None
    experiment: str = "default"
    at: datetime | None = None
    tag: Mapping[str, str] = field(default_factory=dict)
    task: str = "single-label"
    # A path, or a data frame.
    truth_file: Any = None
    id: str | None = None
    truth: str | None = None
    prediction: str | None = None
    weight: str | None = None
    count: str | None = None
    slice: tuple[str, ...] = ()
    keep: tuple[str, ...] = ()
    positive: str | None = None
    score: tuple[str, ...] = ()
    confidence: str | None = None
    threshold: float | None = None
    classes: tuple[str, ...] = ()
    ignore_case: bool = False
    skip_unlabelled: bool = False
    encoding: str | None = None
    sheet: str | None = None
    separator: str | None = None
    scheme: str | None = None
    item: str | None = None
    rank: str | None = None
    spark: str | None = None

    @classmethod
    def names(cls) -> list[str]:
        return [option.name for option in dataclasses.fields(cls)]

    @classmethod
    def parse(cls, given: Mapping[str, Any]) -> "Options":
        for key in given:
            if key not in cls.names():
                raise EvalstoreError(f"ingest has no option {quoted(key)}.{nearest(key, cls.names())}")
        options = cls(**{key: _convert(key, value) for key, value in given.items() if value is not None})
        options._check()
        return options

    def _check(self) -> None:
        for option, choices in (("task", TASKS), ("scheme", SCHEMES)):
            if (value := getattr(self, option)) is not None and value not in choices:
                raise EvalstoreError(f"{flag(option)} can't be {quoted(value)}. The choices are {listing(choices)}.")
        for option, tasks in _ONLY_FOR.items():
            if self.task not in tasks and getattr(self, option) != getattr(Options, option):
                raise EvalstoreError(f"{flag(option)} is for --task {' or '.join(tasks)}, not for {self.task}.")
        for option in ("name", "experiment"):
            if (value := getattr(self, option)) is not None and not value.strip():
                raise EvalstoreError(f"{flag(option)} can't be empty.")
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
        elsewhere, defaults = ("name", "experiment", "at", "truth_file", "spark"), Options()
        values = {name: getattr(self, name) for name in self.names() if name not in elsewhere}
        return {name: value for name, value in values.items() if value != getattr(defaults, name)}


def _convert(key: str, value: Any) -> Any:
    if key in _SEVERAL:
        return texts(value)
    if key in _SWITCHES:
        if not isinstance(value, bool):
            raise EvalstoreError(f"{key} must be true or false, not {quoted(value)}.")
        return value
    match key:
        case "truth_file":
            return value
        case "at":
            return parse_time(value)
        case "tag":
            return dict(sorted(pairs(value, "--tag")))
        case "threshold":
            return finite(value, "--threshold")
        case "scheme":
            return {"bilou": "bioes", "iobes": "bioes", "bio": "iob2"}.get(str(value).lower(), str(value).lower())
    if isinstance(value, list | tuple | Mapping):
        raise EvalstoreError(f"{flag(key)} takes one value, not {quoted(value)}.")
    return os.fspath(value) if isinstance(value, os.PathLike) else str(value)
