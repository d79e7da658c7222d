"""A simulated sweep: three models with three seeds each, which route support messages.

The larger are better and slower, and the best one is weak on chat messages from Asia.
"""

import csv
import io
import random
from collections.abc import Iterator
from pathlib import Path
from typing import NamedTuple

from evalstore.text.output import write_text

_MESSAGES, _SEEDS = 1500, (1, 2, 3)


class _Model(NamedTuple):
    # How far the true class's score stands out, how much of that is lost on Asia's chat, and milliseconds an answer.
    skill: float
    loss: float
    latency: float


_MODELS = {"small": _Model(3.6, 0, 9), "base": _Model(4.5, 0, 24), "large": _Model(5.7, 2.8, 85)}

# Each class's share, the class that it is easily taken for, and what such messages say.
_CLASSES = {
    "billing": (
        0.32,
        "returns",
        ("I was charged twice for {}", "the invoice for {} is wrong", "why does {} cost more now"),
    ),
    "delivery": (0.28, "returns", ("{} has not arrived", "where is {}", "{} went to my old address")),
    "account": (0.18, "fraud", ("I can't log in to see {}", "the reset link for {} has expired")),
    "returns": (0.15, "delivery", ("I want to send {} back", "{} came damaged", "when is the refund for {} due")),
    "fraud": (0.07, "billing", ("I never ordered {}", "someone used my card for {}")),
}
_THINGS = ("order", "parcel", "purchase")
_OPENINGS = ("Hello, {}.", "Sorry to ask, but {}.", "Urgent: {}!", "Second time of asking: {}.")


class _Message(NamedTuple):
    text: str
    channel: str
    region: str
    truth: str
    # What the message says for each class, to any model. A hard message is hard for all of them.
    leanings: list[float]


def _messages(chance: random.Random) -> Iterator[_Message]:
    for truth in chance.choices(list(_CLASSES), [share for share, _, _ in _CLASSES.values()], k=_MESSAGES):
        _, similar, phrases = _CLASSES[truth]
        phrase = chance.choice(phrases).format(f"{chance.choice(_THINGS)} {chance.randrange(10_000, 100_000)}")
        leanings = [chance.gauss(1.0 if label == similar else 0, 1.45) for label in _CLASSES]
        channel, region = (
            chance.choice(("email", "chat", "phone")),
            chance.choice(("americas", "americas", "asia", "europe")),
        )
        yield _Message(chance.choice(_OPENINGS).format(phrase), channel, region, truth, leanings)


def write_sweep(path: Path) -> None:
    chance, file = random.Random(3), io.StringIO()
    messages, writer = list(_messages(chance)), csv.writer(file, lineterminator="\n")
    scores = [f"p_{label}" for label in _CLASSES]
    writer.writerow(["model", "seed", "id", "message", "channel", "region", "truth", *scores, "latency_ms"])
    for name, model in _MODELS.items():
        for seed in _SEEDS:
            luck = chance.gauss(0, 0.12)
            for number, (text, channel, region, truth, leanings) in enumerate(messages, 1):
                skill = model.skill + luck - (model.loss if (channel, region) == ("chat", "asia") else 0)
                odds = [
                    3 ** (leaning + chance.gauss(0, 0.6) + (skill if label == truth else 0))
                    for label, leaning in zip(_CLASSES, leanings, strict=True)
                ]
                chances = (f"{odd / sum(odds):.6g}" for odd in odds)
                latency = f"{model.latency * chance.lognormvariate(0, 0.2):.1f}"
                writer.writerow([name, seed, f"m{number}", text, channel, region, truth, *chances, latency])
    write_text(path, file.getvalue())
