"""A running app."""

from collections.abc import Callable
from dataclasses import field
from typing import Self

from evalstore.interface.results import Result, result


@result
class Serving(Result):
    """`url` holds the token. The app runs until `stop` is called, its `with` block ends, or the program does."""

    url: str
    stop: Callable[[], None] = field(repr=False)
    # Returns when it has stopped.
    wait: Callable[[], None] = field(repr=False)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.stop()
