"""What a user might write. `make lint` checks it with `mypy --strict`, which fails on an ignore that is not needed."""

from pathlib import Path

from evalstore import Comparison, IngestedRun, Metrics, Rows, Run, Store, TruthUpdate


def evaluate(store: Store, truth: list[str], prediction: list[str]) -> float | None:
    old: IngestedRun = store.ingest(truth=truth, prediction=truth, name="old", tag={"seed": 1}, positive="a")
    store.ingest(truth=truth, prediction=prediction, name="new", slice={"kind": truth}, positive="a")
    result: Metrics = store.metrics("new", by="kind", zero_division="skip", intervals=True, resamples=100)
    update: TruthUpdate = store.truth("letters", adopt=result.run)
    compared: Comparison = store.compare(old, "new", metric="accuracy", truth_version=update.version)
    gone: Rows[Run] = store.delete(old, dry_run=True)
    return compared.comparisons[0].delta if gone[0].name == "old" else None


def slips(store: Store) -> None:
    store.ingest(Path("run.csv"), truth_fle="gold.csv")  # type: ignore[call-overload]
    store.ingest(Path("run.csv"), threshold="high")  # type: ignore[call-overload]
    store.compare("old", "new", metrc="accuracy")  # type: ignore[call-arg]
