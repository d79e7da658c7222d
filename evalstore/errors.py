"""The one exception that evalstore raises on purpose."""


class EvalstoreError(Exception):
    """The work stopped, and nothing was half stored. The message names the cause and the remedy."""
