"""What a task's files hold for one example. Readers go by this, and never by a task's name."""

from enum import Enum


class Shape(Enum):
    LABEL = "one label"
    LABEL_SET = "any number of labels"
    TAGS = "a sentence's tags or spans"
    WORDS = "a sentence's words"
    RANKING = "the items retrieved for a query"
    # Only the general readers apply, and the task makes what it will of the columns.
    OTHER = "something else"

    @property
    def is_labels(self) -> bool:
        return self in (Shape.LABEL, Shape.LABEL_SET)

    @property
    def splits_lines(self) -> bool:
        """Whether the task has its own way to split a line of plain text."""
        return self in (Shape.TAGS, Shape.WORDS, Shape.RANKING)


# By the task's name. `tasks` fills it, since tasks are built on the readers that need it.
SHAPES: dict[str, Shape] = {}
