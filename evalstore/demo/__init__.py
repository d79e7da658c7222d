"""A store, reports and a site to look around in: real runs on digits, and a simulated sweep and history."""

import shlex
from importlib import resources
from pathlib import Path

from evalstore.demo.nights import write_nights
from evalstore.demo.pictures import write_pictures
from evalstore.demo.results import Demo
from evalstore.demo.sweep import write_sweep
from evalstore.errors import EvalstoreError
from evalstore.store import Store
from evalstore.text.output import write_text

_HEADING = "# Written by `evalstore demo`."
_BATCH = f"""{_HEADING} Run it again with: evalstore batch batch.toml
store = "evalstore.duckdb"
site = "site"
notice = "A demo. The digits runs are real predictions; the tickets history is simulated."

[[job]]
experiment = "digits"
files = "digits/{{name}}.csv"
score = ["p_*"]
slice = ["ink"]
keep = ["image"]
tag = {{ data = "UCI handwritten digits, by E. Alpaydin and C. Kaynak (CC BY 4.0)" }}

[[job]]
experiment = "tickets-simulated"
files = "tickets/{{name}}/{{date}}.csv"
slice = ["region"]
tag = {{ data = "simulated" }}

[job.check]
baseline = "last-pass"
min = {{ accuracy = 0.8 }}
"""
_WRITTEN = (
    "batch.toml",
    "evalstore.duckdb",
    "report.html",
    "digits.html",
    "site",
    "digits",
    "pictures",
    "tickets",
    "sweep.csv",
)
_SWEEP = "routing-simulated"


def run_demo(folder: Path) -> Demo:
    """The demo keeps to a store of its own in `folder`, so that it never mixes with real runs."""
    config = folder / "batch.toml"
    ours = config.is_file() and config.read_bytes().startswith(_HEADING.encode())
    if taken := [name for name in _WRITTEN if (folder / name).exists() and not ours]:
        raise EvalstoreError(f"{folder / taken[0]} exists, and the demo would change it. Name a new folder.")
    write_text(config, _BATCH)
    for file in resources.files(__name__).joinpath("digits").iterdir():
        copy, text = folder / "digits" / file.name, file.read_text(encoding="utf-8")
        if not copy.exists() or copy.read_text(encoding="utf-8") != text:
            write_text(copy, text)
    write_pictures(folder / "pictures")
    write_nights(folder / "tickets" / "prod")
    store = Store(folder / "evalstore.duckdb")
    batch = store.batch(config)
    if batch.errors:
        raise EvalstoreError(batch.errors[0])
    digits = store.report(experiment="digits", baseline="logistic_regression", output=folder / "digits.html")
    write_sweep(folder / "sweep.csv")
    store.ingest(
        folder / "sweep.csv",
        experiment=_SWEEP,
        name_from="model",
        tag_from=["seed"],
        tag={"data": "simulated"},
        at="2026-03-01",
        score=["p_*"],
        slice=["channel"],
        keep=["region", "message"],
        measure=["latency_ms"],
    )
    report = store.report(experiment=_SWEEP, group_by="name", output=folder / "report.html")
    serve = shlex.join(["evalstore", "serve", "--store", str(store.path), "--media", str(folder / "pictures")])
    return Demo(report.answer[0], str(report.output), str(batch.site), str(store.path), str(digits.output), serve)
