"""Notes and warnings: text for people, with a code for programs."""

import logging
from collections.abc import Callable
from typing import Self

from evalstore.text.flags import as_flags, as_keywords


class Note(str):
    """A sentence, and a `code` such as `unanswered` that stays the same when the wording changes.

    It names options as flags. The `template` has them as `flag` marked them, and is what the store keeps.
    """

    code: str
    template: str

    def __new__(cls, code: str, template: str, spell: Callable[[str], str] = as_flags) -> Self:
        note = super().__new__(cls, spell(template))
        note.code, note.template = code, str(template)
        return note

    @property
    def with_flags(self) -> str:
        return as_flags(self.template)

    def with_keywords(self) -> Self:
        """The note as Python's users read it. It is this same note if it names no option."""
        return self if self == self.template else type(self)(self.code, self.template, as_keywords)

    def about(self, subject: object) -> Self:
        return type(self)(self.code, f"{subject}: {self.template}")

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)


def logged_with_flags(record: logging.LogRecord) -> str:
    parts = tuple(getattr(part, "with_flags", part) for part in record.args or ())
    return str(record.msg) % parts if parts else str(record.msg)
