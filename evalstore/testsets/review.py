"""Review files: examples to be labelled or corrected in a spreadsheet, and then given to `truth`."""

from collections.abc import Mapping

from evalstore.columns import roles
from evalstore.db.sql import Expr
from evalstore.readers.writing import OutputColumns, free_name
from evalstore.testsets.versions import Settings

# The column that makes a file a review file. It holds each truth as it was written, which shows what was edited.
ORIGINAL = "evalstore_original_truth"
_READ_BY_AN_UPDATE = (roles.TRUTH, roles.ID, roles.QUERY, roles.ITEM, roles.GRADE)


def review_columns(
    settings: Settings,
    identity: Expr,
    truth: Expr,
    *,
    advice: Mapping[str, Expr],
    numbers: Mapping[str, Expr],
    details: Mapping[str, Expr],
    kept: Mapping[str, Expr],
) -> OutputColumns:
    """The file changes nothing until someone edits `truth`. `advice` and `numbers` are there to help them.

    An update looks for the columns that the test set's `settings` name, so no other may go by those names.
    """
    file, taken = OutputColumns(), [*kept, *settings.columns]
    file.add_texts({"id": identity, "truth": truth})
    file.add_texts({free_name(name, taken): value for name, value in advice.items()})
    file.add_numbers({free_name(name, taken): value for name, value in numbers.items()})
    file.add_texts(details)
    reserved = {name for role in _READ_BY_AN_UPDATE for name in role.names()}
    reserved |= {roles.plain_name(name) for name in (settings.truth_column, settings.id_column) if name}
    for name, value in kept.items():
        file.add_texts({f"{name}_kept" if roles.plain_name(name) in reserved else name: value})
    file.add_texts({ORIGINAL: truth})
    return file
