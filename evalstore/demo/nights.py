"""A simulated history: a ticket classifier scored every night, whose rare class breaks while accuracy holds."""

import random
from datetime import date, timedelta
from pathlib import Path

from evalstore.text.output import write_text

_SHARES = {"billing": 0.37, "delivery": 0.28, "account": 0.19, "returns": 0.12, "fraud": 0.04}
_REGIONS = ("europe", "americas", "asia")
_FIRST_NIGHT, _NIGHTS, _BREAKS_ON = date(2026, 3, 1), 12, 8
_TICKETS = 1500


def write_nights(folder: Path) -> None:
    chance = random.Random(7)
    truths = chance.choices(list(_SHARES), list(_SHARES.values()), k=_TICKETS)
    # A hard ticket is hard every night, with a little luck on top.
    tickets = [(truth, chance.choice(_REGIONS), chance.random()) for truth in truths]
    for night in range(_NIGHTS):
        lines = ["id,truth,prediction,region"]
        for number, (truth, region, difficulty) in enumerate(tickets, 1):
            recall = 0.45 if truth == "fraud" and night >= _BREAKS_ON else 0.9
            wrong = chance.choice([label for label in _SHARES if label not in (truth, "fraud")])
            lines.append(
                f"t{number},{truth},{truth if difficulty + chance.gauss(0, 0.04) < recall else wrong},{region}"
            )
        write_text(folder / f"{_FIRST_NIGHT + timedelta(days=night)}.csv", "\n".join(lines) + "\n")
