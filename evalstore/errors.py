"""The one exception that evalstore raises on purpose."""

import re

# Quoted text is the user's own, and text in backticks is a whole command, so flags in either are left alone.
_FLAG = re.compile(
    r"""(?<!\w)'.*?'(?!\w)|`.*?`|(?<![\w/-])--(?P<flag>[a-z]+(?:-[a-z]+)*)"""
    r"""(?: (?P<value>'[^']*'|\w[\w-]*(?:[_~=]\w+(?:\.\d+)?)+|(?:single|multi)-label|spans|ranking|index)(?![\w-]))?"""
)
_KEYWORDS = {"class": "classes", "store": "path"}


def _as_keyword(found: re.Match[str]) -> str:
    if found["flag"] is None:
        return found[0]
    keyword, value = _KEYWORDS.get(found["flag"], found["flag"].replace("-", "_")), found["value"]
    if value is None:
        return f"{keyword}="
    return f"{keyword}={value}" if value.startswith("'") else f"{keyword}='{value}'"


class EvalstoreError(Exception):
    """The work stopped, and nothing was half stored. The message names the cause and the remedy.

    Messages are written with the command line's flags. `str` gives them with Python's keywords in their place.
    """

    @property
    def with_flags(self) -> str:
        """The message as the command line prints it."""
        return super().__str__()

    def __str__(self) -> str:
        return _FLAG.sub(_as_keyword, self.with_flags)
