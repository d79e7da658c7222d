"""Which of a very wide table's columns an ingest can have a use for. The others are never put into a query."""

from collections.abc import Sequence

from evalstore.columns import roles
from evalstore.columns.options import IngestOptions
from evalstore.columns.shapes import Shape

_WIDE = 200
# Errors list the first columns, hints look among them, and other tools' formats are known by them.
_FIRST = 60


def needed(names: Sequence[str], options: IngestOptions | None) -> list[int]:
    """The places of the columns to read, which is all of them wherever their number could mean something."""
    everything = list(range(len(names)))
    if options is None or len(names) <= _WIDE or options.query is not None:
        return everything
    plain = [roles.plain_name(name) for name in names]
    sides = ((roles.TRUTH, options.truth), (roles.PREDICTION, options.prediction))
    found = [bool({*plain} & {*([roles.plain_name(given)] if given else role.names())}) for role, given in sides]
    # With no column of labels, each column may stand for a label.
    if not (all(found) if options.shape is Shape.LABEL_SET else any(found)):
        return everything
    exact = {name for role in roles.ALL for name in role.names()} | {"index_level_0"}
    starts = []
    for name in options.named_columns:
        parts = name.split(".")
        exact |= {roles.plain_name(".".join(parts[:size])) for size in range(1, len(parts) + 1)}
        starts += [roles.plain_name(name.removesuffix("*"))] if name.endswith("*") else []
    return [
        place
        for place, name in enumerate(plain)
        if place < _FIRST or name in exact or name.startswith(tuple(starts)) or roles.LIKE_AN_ID.search(name)
    ]
