"""Options inside messages. A message holds each as a marked value, and each front spells it in its own way.

shell         --task spans
Python        task='spans'
batch file    `task = "spans"`
"""

import json
import re
import shlex
from collections.abc import Callable, Collection

from evalstore.text.wording import inert

# Unicode sets these characters aside for a program's own use. In users' text, `inert` spells them out.
_START, _VALUE, _END = "\ufdd0", "\ufdd1", "\ufdd2"
_MARKED = re.compile(f"{_START}(--[a-z-]+)(?:{_VALUE}([^{_END}]*))?{_END}")
_KEYWORDS = {"--class": "classes", "--store": "path"}


def flag(name: str, value: object = None) -> str:
    """For the text of an `EvalstoreError` or a `Note`."""
    return f"{_START}{name}{'' if value is None else _VALUE + inert(str(value))}{_END}"


def _spelt(template: str, spell: Callable[[str, str | None], str]) -> str:
    return _MARKED.sub(lambda found: spell(found[1], found[2]), template)


def _keyword(name: str) -> str:
    return _KEYWORDS.get(name, name.removeprefix("--").replace("-", "_"))


def _for_shell(value: str) -> str:
    return value if re.fullmatch(r"[\w.,=-][\w.,=~-]*", value) else shlex.quote(value)


def _as_flag(name: str, value: str | None) -> str:
    return name if value is None else f"{name}{'=' if value.startswith('-') else ' '}{_for_shell(value)}"


def as_flags(template: str) -> str:
    return _spelt(template, _as_flag)


def _for_python(value: str | None) -> str:
    return "" if value is None else value if re.fullmatch(r"-?\d+", value) else repr(value)


def as_keywords(template: str) -> str:
    return _spelt(template, lambda name, value: f"{_keyword(name)}={_for_python(value)}")


def as_keys(template: str, keys: Collection[str]) -> str:
    """For a TOML file that has these keys. Other options belong to the command, and stay flags."""

    def as_key(name: str, value: str | None) -> str:
        if (key := _keyword(name)) not in keys:
            return _as_flag(name, value)
        return f"`{key}`" if value is None else f"`{key} = {json.dumps(value, ensure_ascii=False)}`"

    return _spelt(template, as_key)
