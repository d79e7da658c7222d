"""How each task's files are laid out: from tables of text to the rows that the task counts."""

from collections.abc import Callable

from evalstore.ingest.layouts import multi_label, ranking, segmentation, single_label, spans
from evalstore.ingest.shaping import Job, Shaped

LAYOUTS: dict[str, Callable[[Job], Shaped]] = {
    "single-label": single_label.shape,
    "multi-label": multi_label.shape,
    "spans": spans.shape,
    "segmentation": segmentation.shape,
    "ranking": ranking.shape,
}
