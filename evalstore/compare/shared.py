"""Two runs' values on the examples that they share, where no test is wanted."""

from collections.abc import Sequence

from evalstore.compare.pairing import Pairing, Runs
from evalstore.db.session import Session
from evalstore.db.tables import WHOLE_RUN
from evalstore.metrics.averages import ACROSS_RUNS
from evalstore.metrics.names import MetricSpec
from evalstore.scoring import parts
from evalstore.scoring import values as metric_values

Values = tuple[float | None, float | None]


def shared_values(session: Session, runs: Runs, pairing: Pairing, specs: Sequence[MetricSpec]) -> dict[str, Values]:
    """Runs that share too little to be paired have values only where a class has come or gone: those on the rest."""

    pairing = pairing.as_a_whole(session) if pairing.matched else pairing

    def value(side: int, spec: MetricSpec) -> float | None:
        run = runs[side]
        if pairing.paired and not pairing.is_estimated:
            return metric_values.whole_runs(session, [run], [spec], ACROSS_RUNS)[run.id][spec.name]
        return parts.values_on(session, pairing.datasets[side], run, spec, ACROSS_RUNS)[WHOLE_RUN][0]

    return {spec.name: (value(0, spec), value(1, spec)) for spec in specs if pairing.matched or pairing.left_out}
