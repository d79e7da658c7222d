"""A folder for each task. Its `layout` turns a file's columns into rows, and its `task` turns rows into counts."""

from evalstore.tasks.base import Task
from evalstore.tasks.multi_label.task import MultiLabel
from evalstore.tasks.ranking.task import Ranking
from evalstore.tasks.segmentation.task import Segmentation
from evalstore.tasks.single_label.task import SingleLabel
from evalstore.tasks.spans.task import Spans

TASKS: dict[str, Task] = {task.name: task for task in (SingleLabel(), MultiLabel(), Spans(), Segmentation(), Ranking())}
