"""Notes and warnings: text for people, with a code for programs."""

from typing import Self


class Note(str):
    """A sentence, and a `code` such as `unanswered` that stays the same when the wording changes."""

    code: str

    def __new__(cls, code: str, text: str) -> Self:
        note = super().__new__(cls, text)
        note.code = code
        return note

    def __getnewargs__(self) -> tuple[str, str]:  # type: ignore[override]
        return self.code, str(self)
