"""Notes and warnings: text for people, with a code for programs."""

from typing import Self

from evalstore.flags import as_keywords


class Note(str):
    """A sentence, and a `code` such as `unanswered` that stays the same when the wording changes.

    Notes are written and stored with the command line's flags, and `with_flags` keeps that wording.
    """

    code: str
    with_flags: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code, note.with_flags = code, str(text)
        return note

    def with_keywords(self) -> Self:
        """The note as Python's users read it. It is this same note if it names no flag."""
        if "--" not in self:
            return self
        note = type(self)(self.code, as_keywords(self))
        note.with_flags = self.with_flags
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)
