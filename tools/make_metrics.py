"""Rewrite the tables at the end of metrics.md from the registry: `python tools/make_metrics.py`."""

from pathlib import Path

from evalstore.metrics.names import AVERAGES
from evalstore.metrics.registry import OF_MEASURE, PER_CLASS, WHOLE_RUN

PAGE = Path(__file__).parents[1] / "docs" / "metrics.md"
MARK = "<!-- tools/make_metrics.py writes what follows. -->\n"


def table(*rows):
    lines = ["| " + " | ".join(cell.replace("|", r"\|") for cell in row) + " |" for row in rows]
    return "\n".join([lines[0], "|" + "---|" * len(rows[0]), *lines[1:]])


def definitions(metrics):
    rows = ((f"`{m.name}`", m.formula, "higher" if m.higher_is_better else "lower", m.meaning) for m in metrics)
    return table(("name", "formula", "better", "meaning"), *rows)


def page():
    sections = {
        "Averages": table(("prefix", "meaning"), *((f"`{name}_`", text) for name, text in AVERAGES.items())),
        "Of a class": definitions(PER_CLASS.values()),
        "Of a whole run": definitions(WHOLE_RUN.values()),
        "Of a measure": definitions(OF_MEASURE.values()),
    }
    written = PAGE.read_text(encoding="utf-8").partition(MARK)[0]
    return written + MARK + "".join(f"\n## {title}\n\n{text}\n" for title, text in sections.items())


if __name__ == "__main__":
    PAGE.write_text(page(), encoding="utf-8")
