"""CPU time to ingest other tools' files, over that for the same answers as flat JSON Lines.

    python -m benchmarks.tool_formats [EXAMPLES]

The files are simulated. The logs also hold prompts and responses, so they are many times the size of the flat file.
"""

import json
import random
import sys
import tempfile
import time
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from evalstore import Store

LABELS = ["billing", "fraud", "tech"]


def write(path: Path, lines: Iterable[Any]) -> Path:
    with path.open("w") as file:
        file.writelines(f"{line if isinstance(line, str) else json.dumps(line)}\n" for line in lines)
    return path


def response(number: int, label: str) -> dict[str, Any]:
    body = {"choices": [{"message": {"role": "assistant", "content": label}}], "usage": {"total_tokens": 20}}
    return {"id": f"req{number}", "custom_id": f"t{number}", "response": {"status_code": 200, "body": body}}


def sample(number: int, truth: str, label: str) -> dict[str, Any]:
    arguments = {f"gen_args_{at}": {"arg_0": "Which team?", "arg_1": f" {text}"} for at, text in enumerate(LABELS)}
    responses = [["-0.5" if text == label else "-2.5", "False"] for text in LABELS]
    marked = {"target": str(LABELS.index(truth)), "acc": float(truth == label)}
    return {"doc_id": number, "arguments": arguments, "filtered_resps": responses, "filter": "none", **marked}


def main(examples: int) -> None:
    rng = random.Random(0)
    rows = [(number, rng.choice(LABELS), rng.choice(LABELS)) for number in range(examples)]
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch)
        gold = write(folder / "gold.csv", ["id,label", *(f"t{number},{truth}" for number, truth, _ in rows)])
        test = write(folder / "test.txt", (f"__label__{truth} some words" for _, truth, _ in rows))
        files = {
            "flat": (({"id": f"t{number}", "prediction": label} for number, _, label in rows), gold),
            "OpenAI batch": ((response(number, label) for number, _, label in rows), gold),
            "lm-evaluation-harness": ((sample(*row) for row in rows), None),
            "fastText": ((f"__label__{label} 0.9" for *_, label in rows), test),
        }
        Store(folder / "warm.duckdb").ingest(truth=["a"], prediction=["a"], name="warm")
        times = {}
        for name, (lines, truth_file) in files.items():
            path = write(folder / name, lines)
            start = time.process_time()
            Store(folder / f"{name}.duckdb").ingest(path, truth_file=truth_file)
            times[name] = time.process_time() - start
            size = path.stat().st_size / 1e6
            print(f"{name:22} {size:6.0f} MB {times[name]:6.1f} s {times[name] / times['flat']:5.1f} times flat")


if __name__ == "__main__":
    main(int(sys.argv[1]) if sys.argv[1:] else 1_000_000)
