"""The table that `--costs` names: what each pair of a truth and a prediction costs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, Protocol

import sqlalchemy as sa

from evalstore.columns.options import IngestOptions
from evalstore.db import catalog
from evalstore.db.catalog import StoredRun
from evalstore.db.session import Session
from evalstore.errors import EvalstoreError
from evalstore.interface.values import finite
from evalstore.metrics.averages import Averaging
from evalstore.metrics.names import Costs, MetricSpec
from evalstore.scoring.datasets import resolve_metric, same_task
from evalstore.tasks.single_label.costs import codes_of, labels_of
from evalstore.text.flags import flag
from evalstore.text.notes import Note
from evalstore.text.spelling import clean, key_of
from evalstore.text.wording import listing, nearest, quoted, quoted_listing

_MOST_ROWS = 1_000_000


def _from_table(session: Session, source: Any) -> tuple[list[tuple[Any, Any, Any]], Callable[[int], str]]:
    """Each row's truth, prediction and cost, and the way from a row's number to its place in the file."""
    from evalstore.columns import extras, roles
    from evalstore.readers import sources

    table = sources.open_source(session, source, IngestOptions.parse({"measure": ["cost"]}), "the costs").table
    truth, prediction = (roles.find(table, role) for role in (roles.TRUTH, roles.PREDICTION))
    cost = roles.lookup(table, "cost")
    if table.headless or truth is None or prediction is None or cost is None:
        found = "no header" if table.headless else quoted_listing((column.name for column in table.named), 12)
        raise EvalstoreError(
            f"{table.name} is no table of costs: it has {found}. {flag('--costs')} needs the columns truth, "
            "prediction and cost, with a row for each pair."
        )
    fields = {"truth": truth.text, "prediction": prediction.text, "text": cost.text, "cost": cost.number}
    staged = table.stage(session, fields)
    rows = session.rows(sa.select(staged).order_by(staged.c.place).limit(_MOST_ROWS + 1))
    if len(rows) > _MOST_ROWS:
        raise EvalstoreError(
            f"{table.name} has more than {_MOST_ROWS:,} rows, which is the limit for {flag('--costs')}."
        )
    unclear = extras.may_be_thousands(session, staged.c.text, staged.c.cost)
    if bad := session.first(sa.select(staged).where(unclear).order_by(staged.c.place)):
        raise extras.thousands_error(table.at(bad.place), f"the cost {quoted(bad.text)}")
    return [(row.truth, row.prediction, clean(row.text) if row.cost is None else row.cost) for row in rows], table.at


def _entry(index: int) -> str:
    return f"{flag('--costs')}, entry {index + 1}"


def read_costs(session: Session, source: Any) -> Costs | None:
    """From a file, a data frame, or a dict of `(truth, prediction): cost`. An empty prediction is no answer."""
    if source is None:
        return None
    if isinstance(source, Mapping) and all(isinstance(pair, tuple) and len(pair) == 2 for pair in source):
        rows = [(truth, prediction, cost) for (truth, prediction), cost in source.items()]
        at: Callable[[int], str] = _entry
    else:
        rows, at = _from_table(session, source)
    costs: dict[tuple[str, str], tuple[str, str | None, float]] = {}
    for index, (*labels, given) in enumerate(rows):
        truth, prediction = ("" if label is None else clean(str(label)) for label in labels)
        if not (truth or prediction) and given == "":
            continue
        if not truth:
            raise EvalstoreError(f"{at(index)}, has no truth. Each cost is that of a true label and a prediction.")
        try:
            cost = finite(given, "")
        except EvalstoreError:
            raise EvalstoreError(f"{at(index)}, has the cost {quoted(given)}. A cost is a plain number.") from None
        _, _, first = costs.setdefault((key_of(truth), key_of(prediction)), (truth, prediction or None, cost))
        if first != cost:
            raise EvalstoreError(
                f"{at(index)}, gives the truth {quoted(truth)} and the prediction {quoted(prediction)} a second "
                f"cost: {cost:g} after {first:g}. Keep one."
            )
    if not costs:
        raise EvalstoreError(
            f"{flag('--costs')} has no rows. Give it one for each pair whose cost is not 0 if right or 1 if wrong."
        )
    return tuple(costs.values())


def require_use(costs: Costs | None, specs: Sequence[MetricSpec]) -> None:
    if costs is not None and all(spec.costs is None for spec in specs):
        named = f" on {listing(dict.fromkeys(spec.name for spec in specs))}" if specs else ""
        raise EvalstoreError(f"{flag('--costs')} has no bearing{named}. It is for the metric expected_cost.")


def cost_notes(session: Session, runs: Sequence[StoredRun], costs: Costs) -> list[Note]:
    """Where the table and the runs don't meet. A misspelt label would quietly cost 1, so a sure slip is an error."""
    labels = labels_of(costs)
    classes = [catalog.classes_of(session, run.id) for run in runs]
    unknown = sorted(labels.difference(*(codes_of(labels, found) for found in classes)))
    known = {found.label.casefold(): found.label for of_run in classes for found in of_run}
    for label in unknown:
        if label.casefold() in known and known[label.casefold()] not in labels:
            raise EvalstoreError(
                f"{flag('--costs')} has the label {quoted(label)}, but the class is "
                f"{quoted(known[label.casefold()])}. Spell it as the run does."
            )
    if len(unknown) == len(labels):
        raise EvalstoreError(
            f"No label in {flag('--costs')} is a class of {runs[-1]}: the table has {quoted_listing(unknown, 3)}, and "
            f"the run {quoted_listing(known.values(), 3)}."
        )
    notes = []
    if unknown:
        hint = nearest(unknown[0], list(known.values())[:5000])
        notes.append(
            Note("unused_costs", f"{flag('--costs')} names {quoted_listing(unknown)}, which no example has.{hint}")
        )
    unanswered = max(run.run.unanswered for run in runs)
    if unanswered and all(prediction is not None for _, prediction, _ in costs):
        notes.append(
            Note(
                "unanswered_cost",
                f"An unanswered example costs 1, and there {'is 1' if unanswered == 1 else f'are {unanswered:,}'}. "
                f"For another cost, give {flag('--costs')} rows with an empty prediction.",
            )
        )
    return notes


class AsksMetric(Protocol):
    @property
    def metric(self) -> str | None: ...
    @property
    def beta(self) -> float | None: ...
    @property
    def costs(self) -> Any: ...


def requested_metric(session: Session, runs: Sequence[StoredRun], options: AsksMetric) -> tuple[MetricSpec, Averaging]:
    """The metric that a command's options ask for. Across runs, an average covers the truth's classes only."""
    same_task(runs)
    costs = read_costs(session, options.costs)
    spec = resolve_metric(session, runs, options.metric, beta=options.beta, costs=costs)
    require_use(costs, [spec])
    return spec, Averaging(options.beta or 1.0, truth_only=True)
