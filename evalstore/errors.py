"""The one exception that evalstore raises on purpose."""

from evalstore.text.flags import as_flags, as_keywords


class EvalstoreError(Exception):
    """The work stopped, and nothing was half stored. The message names the cause and the remedy.

    `str` names options as Python's keywords.
    """

    @property
    def template(self) -> str:
        """The message with its options as `flag` marked them, for use inside another."""
        return super().__str__()

    @property
    def with_flags(self) -> str:
        """The message as the command line prints it."""
        return as_flags(self.template)

    def __str__(self) -> str:
        return as_keywords(self.template)
