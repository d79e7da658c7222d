"""A folder for each task. Its `layout` turns a file's columns into rows, and its `task` turns rows into counts."""

from typing import NoReturn

from evalstore.columns.shapes import SHAPES
from evalstore.errors import EvalstoreError
from evalstore.tasks.base import ItemTask, Task
from evalstore.tasks.fields.task import Fields
from evalstore.tasks.multi_label.task import MultiLabel
from evalstore.tasks.ranking.task import Ranking
from evalstore.tasks.segmentation.task import Segmentation
from evalstore.tasks.single_label.task import SingleLabel
from evalstore.tasks.spans.task import Spans
from evalstore.text.wording import quoted


class _AbsentTask(ItemTask):
    """Stands in for a plug-in's task where the plug-in is not installed. Its stored runs stay usable."""

    capabilities = frozenset()
    default_metric = "micro_f1"
    headline = ("micro_f1", "micro_precision", "micro_recall")
    counts_once = False

    def __init__(self, name: str) -> None:
        self.name = name

    @property
    def layout(self) -> NoReturn:
        raise EvalstoreError(f"This needs the task {quoted(self.name)}. Install the plug-in that has it.")


class _Tasks(dict[str, Task]):
    def __missing__(self, name: str) -> Task:
        return _AbsentTask(name)


TASKS = _Tasks(
    (task.name, task) for task in (SingleLabel(), MultiLabel(), Spans(), Segmentation(), Ranking(), Fields())
)
SHAPES.update((name, task.shape) for name, task in TASKS.items())


def register_task(task: ItemTask) -> None:
    """Make a task known to `ingest --task`, and so to every command."""
    if task.name in TASKS:
        raise ValueError(f"There is already a task named {task.name!r}.")
    TASKS[task.name], SHAPES[task.name] = task, task.shape
