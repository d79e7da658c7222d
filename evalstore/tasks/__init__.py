"""A folder for each task. Its `layout` turns a file's columns into rows, and its `task` turns rows into counts."""

from evalstore.options.shapes import SHAPES
from evalstore.tasks.base import Task
from evalstore.tasks.multi_label.task import MultiLabel
from evalstore.tasks.ranking.task import Ranking
from evalstore.tasks.segmentation.task import Segmentation
from evalstore.tasks.single_label.task import SingleLabel
from evalstore.tasks.spans.task import Spans

TASKS: dict[str, Task] = {}


def register_task(task: Task) -> Task:
    """Make a task known to `ingest --task`, and so to every command."""
    if task.name in TASKS:
        raise ValueError(f"There is already a task named {task.name!r}.")
    TASKS[task.name], SHAPES[task.name] = task, task.shape
    return task


for _task in (SingleLabel(), MultiLabel(), Spans(), Segmentation(), Ranking()):
    register_task(_task)
