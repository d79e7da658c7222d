"""The one exception that evalstore raises on purpose."""

from evalstore.flags import as_keywords


class EvalstoreError(Exception):
    """The work stopped, and nothing was half stored. The message names the cause and the remedy.

    Messages are written with the command line's flags. `str` gives them with Python's keywords in their place.
    """

    @property
    def with_flags(self) -> str:
        """The message as the command line prints it."""
        return super().__str__()

    def __str__(self) -> str:
        return as_keywords(self.with_flags)
