"""Messages are written with the command line's flags. Python's users get keywords in their place, and a batch keys."""

import re
from collections.abc import Collection

# What follows a flag is its value only where it can't be the sentence's next word.
_VALUE = (
    r"'[^']*'|\w[\w-]*(?:[_~=,][\w-]+(?:\.\d+)?)+|(?:single|multi)-label|spans|ranking|index"
    r"|(?<=-by )name|(?<=-fold )(?:fold|TAG)"
)
# Quoted text is the user's own, and text in backticks is a whole command, so flags in either are left alone.
_FLAG = re.compile(
    r"(?<!\w)'.*?'(?!\w)|`.*?`|(?<![\w/-])--(?P<flag>[a-z]+(?:-[a-z]+)*)"
    rf"(?:=(?P<number>-?\d+)| (?P<value>{_VALUE})(?![\w-]))?"
)
_KEYWORDS = {"class": "classes", "store": "path"}


def _keyword(flag: str) -> str:
    return _KEYWORDS.get(flag, flag.replace("-", "_"))


def _as_keyword(found: re.Match[str]) -> str:
    if found["flag"] is None:
        return found[0]
    keyword, value = _keyword(found["flag"]), found["value"]
    if value is None:
        return f"{keyword}={found['number'] or ''}"
    return f"{keyword}={value}" if value.startswith("'") else f"{keyword}='{value}'"


def as_keywords(message: str) -> str:
    return _FLAG.sub(_as_keyword, message)


def as_keys(message: str, keys: Collection[str]) -> str:
    """For a TOML file that has these keys. Other flags belong to the command, and stay."""

    def as_key(found: re.Match[str]) -> str:
        if found["flag"] is None or (key := _keyword(found["flag"])) not in keys:
            return found[0]
        value = found["number"] or (found["value"] and '"' + found["value"].strip("'") + '"')
        return f"`{key} = {value}`" if value else f"`{key}`"

    return _FLAG.sub(as_key, message)
