"""What a test of a gap concludes."""

from dataclasses import fields
from typing import Any, Literal

from evalstore.interface.results import Result, result

Verdict = Literal["better", "worse", "inconclusive"]


WithinMargin = Literal["yes", "no", "unknown"]


@result
class Difference(Result):
    """A run's value minus its baseline's. The verdict follows `p_adjusted`."""

    baseline_value: float | None
    value: float | None
    delta: float | None
    low: float | None
    high: float | None
    p_value: float | None
    p_adjusted: float | None
    verdict: Verdict
    test: str | None


def fields_of(tested: Difference) -> dict[str, Any]:
    return {field.name: getattr(tested, field.name) for field in fields(Difference)}
