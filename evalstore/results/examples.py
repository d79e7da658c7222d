"""Single examples."""

from evalstore.results.base import Record, Result, result


@result
class Piece(Result):
    """A stretch of an example's text, with the kind of mistake in it, if any."""

    text: str
    label: str | None = None
    mistake: str | None = None


@result
class Example(Result):
    id: str
    change: str
    truth: str
    baseline_prediction: str | None
    prediction: str | None
    kept: Record
