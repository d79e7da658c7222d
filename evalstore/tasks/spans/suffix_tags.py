"""Tags with the prefix last, such as `PER-B`, as seqeval reads them with `suffix=True`."""

import re
from collections.abc import Collection

_FIRST = re.compile(r"([BIESLUM])(?:[-_](.+))?", re.DOTALL)
_LAST = re.compile(r"(?:(.+)[-_])?([BIESLUM])", re.DOTALL)


def split_tags(tags: Collection[str]) -> dict[str, tuple[str, str | None]]:
    """Each tag's prefix and type, for those that have one.

    The order that fits more of the tags holds for all of them, since one such as `E-MAIL-B` fits both.
    """
    first = {tag: (found[1], found[2]) for tag in tags if (found := _FIRST.fullmatch(tag))}
    last = {tag: (found[2], found[1]) for tag in tags if (found := _LAST.fullmatch(tag))}
    return last if len(last) > len(first) else first
