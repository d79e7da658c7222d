"""The options of an ingest, checked against its task."""

from collections.abc import Mapping
from typing import Any

from evalstore.columns.options import IngestOptions
from evalstore.errors import EvalstoreError
from evalstore.tasks import TASKS
from evalstore.text.flags import flag
from evalstore.text.wording import listing, quoted


def checked_options(given: Mapping[str, Any]) -> IngestOptions:
    """An option that only other tasks read is refused, where it would otherwise be ignored."""
    options = IngestOptions.parse(given)
    if options.task not in TASKS:
        raise EvalstoreError(f"{flag('--task')} can't be {quoted(options.task)}. The choices are {listing(TASKS, 10)}.")
    for name in options.declared():
        takers = [task.name for task in TASKS.values() if name in task.options]
        if takers and options.task not in takers and options.is_set(name):
            raise EvalstoreError(
                f"{options.flag(name)} is for {' or '.join(flag('--task', it) for it in takers)}, not for "
                f"{options.task}."
            )
    return options
