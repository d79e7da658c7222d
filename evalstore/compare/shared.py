"""Two runs' values on the examples that they share, where no test is wanted."""

from collections.abc import Sequence

from evalstore.compare.pairing import Pairing, Runs
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.metrics.averages import ACROSS_RUNS, Averaging
from evalstore.metrics.names import MetricSpec
from evalstore.scoring import parts
from evalstore.scoring import values as metric_values
from evalstore.tasks.base import RunDataset

Values = tuple[float | None, float | None]


def value_on(
    session: Session, dataset: RunDataset, run: StoredRun, spec: MetricSpec, averaging: Averaging
) -> float | None:
    """A run's value on those of its examples that `dataset` holds."""
    source = parts.of_part(session, dataset, run, spec)
    ((_, numbers),) = metric_values.values(session, source, [spec], averaging, [run]).values()
    return numbers[spec.name]


def shared_values(session: Session, runs: Runs, pairing: Pairing, specs: Sequence[MetricSpec]) -> dict[str, Values]:
    """Runs that share too little to be paired have values only where a class has come or gone: those on the rest."""

    def value(side: int, spec: MetricSpec) -> float | None:
        run = runs[side]
        if pairing.paired:
            return metric_values.whole_runs(session, [run], [spec], ACROSS_RUNS)[run.id][spec.name]
        return value_on(session, pairing.datasets[side], run, spec, ACROSS_RUNS)

    return {spec.name: (value(0, spec), value(1, spec)) for spec in specs if pairing.matched or pairing.left_out}
