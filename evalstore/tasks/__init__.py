"""Rows to counts. A task says how its rows become summaries; these modules build queries and run none."""

from evalstore.tasks.base import Task
from evalstore.tasks.multi_label import MultiLabel
from evalstore.tasks.ranking import Ranking
from evalstore.tasks.segmentation import Segmentation
from evalstore.tasks.single_label import SingleLabel
from evalstore.tasks.spans import Spans

TASKS: dict[str, Task] = {task.name: task for task in (SingleLabel(), MultiLabel(), Spans(), Segmentation(), Ranking())}
