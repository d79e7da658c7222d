"""Two series through everything that happens to a real pipeline. The batch, history and the site must agree."""

import html
import json
import re
from pathlib import Path

import pytest

from tests.batch.nights import Clock, deliver
from tests.helpers import cli, write

CONFIG = """site = "site"
[[job]]
experiment = "gated"
files = "in/{name}/{date}.csv"
[job.check]
baseline = "last-pass"
min = { accuracy = 0.5 }
max_age = "29h"

[[job]]
experiment = "also watched"
name = "shadow"
files = "shadow/{date}.csv"
"""


def words(path):
    body = re.sub(r"<(style|script).*?</\1>", "", Path(path).read_text(), flags=re.DOTALL)
    return " ".join(html.unescape(re.sub(r"<[^>]+>", " ", body)).split())


def reachable():
    reached, waiting = set(), [Path("site/index.html").resolve()]
    while waiting:
        reached.add(page := waiting.pop())
        links = re.findall(r'<a [^>]*href="([^"#]+)', page.read_text())
        waiting += {(page.parent / link).resolve() for link in links} - reached
    return reached


def page_of(run):
    (page,) = Path("site/runs").glob(f"{run.id}-*.html")
    return page


class Pipeline:
    def __init__(self, store, clock):
        self.store, self.clock = store, clock
        write("batch.toml", CONFIG)

    def night(self, day, exit_code, prod, shadow=None):
        """Run the batch, and give prod's status. `prod` and `shadow` are each the health and reason to expect."""
        self.clock.day = day
        result = cli("batch", "batch.toml", "--format", "json")
        assert result.exit_code == exit_code, result.output
        history = {series.name: series for series in self.store.history().series}
        told = {series["name"]: series["status"] for series in json.loads(result.stdout)["series"]}
        assert told == {name: series.status.to_dict() for name, series in history.items()}
        self.index = words("site/index.html")
        for name, expected in (("prod", prod), ("shadow", shadow)):
            status = history[name].status
            assert expected in (None, (status.health, status.reason))
            assert status.summary in self.index or (len(history[name].points), status.reason) == (1, "too_few_runs")
        # Every link leads to a page, every page is linked, and each run in the history has one.
        assert reachable() == {page.resolve() for page in Path("site").rglob("*.html") if page.stem != "mine"}
        runs = {str(point.run.id) for series in history.values() for point in series.points}
        assert {page.name.split("-")[0] for page in Path("site/runs").glob("*-*.html")} == runs
        self.prod = history["prod"]
        return self.prod.status


def days(status):
    return [run and run.evaluated_at.day for run in (status.since, status.last_good)]


def shadow(day, **shape):
    Path("shadow").mkdir(exist_ok=True)
    deliver("shadow", day, **shape).rename(f"shadow/2026-03-{day:02}.csv")


@pytest.fixture
def pipeline(store, monkeypatch):
    return Pipeline(store, Clock(monkeypatch))


@pytest.mark.long
def test_a_fortnight(pipeline, store):
    night = pipeline.night

    # One run and no check is not "healthy".
    deliver("prod", 1)
    shadow(1)
    night(1, 0, ("healthy", None), ("healthy", "too_few_runs"))
    assert "shadow not enough to tell" in pipeline.index
    assert "Built on 1 March 2026 at 05:30 UTC" in pipeline.index
    write("site/runs/mine.html", page_of(store.runs()[0]).read_text())

    # A wrong file, which is too good, is rewritten. It must not be the next night's baseline.
    deliver("prod", 2, missed=0, noise=-10)
    night(2, 0, ("healthy", None))
    wrong = pipeline.prod.points[-1].run
    deliver("prod", 2)
    deliver("prod", 3)
    night(3, 0, ("healthy", None))
    assert [point.value for point in pipeline.prod.points] == [0.95] * 3
    assert [run.id for run in store.runs() if run.superseded] == [wrong.id]
    assert store.metrics("prod~1").run.id == pipeline.prod.checks[-1].baseline_id != wrong.id

    # One series fails while the other, whose experiment comes first in the alphabet, is degraded.
    for day in (2, 3, 4):
        shadow(day, noise=day % 2)
    shadow(5, missed=150)
    deliver("prod", 4, missed=60)
    deliver("prod", 5, missed=70)
    status = night(5, 1, ("failing", "regression"), ("degraded", "shift"))
    assert days(status) == [4, 3]
    assert (status.last_good_value, round(status.since_value, 3), round(status.value, 3)) == (0.95, 0.822, 0.795)
    assert "recall[b] fell from 0.9500 to 0.6500" in status.summary
    assert pipeline.index.index("prod is failing") < pipeline.index.index("shadow")
    assert cli("history").stdout.startswith("prod (gated): failing (regression) since 4 March 2026")
    assert "prod@2026-03-03" in words("site/gated/comparison.html")
    assert "Gate: ✕ fail" in words(page_of(status.since))
    assert store.history(since="2026-03-05", name="prod").series[0].status == status

    # The night of the fix.
    deliver("prod", 6)
    shadow(6)
    status = night(6, 0, ("healthy", None), ("healthy", "too_few_runs"))
    assert (status.value, days(status)) == (0.95, [6, 6])

    # A file that never comes, and then one that is corrupt.
    status = night(7, 1, ("failing", "overdue"))
    assert (days(status), status.since_time.day) == ([None, 6], 7)
    deliver("prod", 8, "id,truth,prediction\n1,a,a,a\n")
    status = night(8, 2, ("failing", "unreadable"))
    assert "2026-03-08.csv, line 2" in status.summary

    # Mended, it holds a drop that someone accepts with a tolerance.
    deliver("prod", 8, missed=40)
    night(8, 1, ("failing", "regression"))
    assert store.check("prod", baseline="last-pass", tolerance=0.2)
    assert "tolerance of 0.2" in night(8, 0, ("healthy", "accepted")).summary

    # A later failure is its own, and is accepted with a note.
    deliver("prod", 9, missed=40)
    deliver("prod", 10, missed=40, noise=50)
    status = night(10, 1, ("failing", "regression"))
    assert (days(status), "recall[a] fell" in status.summary) == ([10, 9], True)
    assert cli("accept", "prod", "--note", "new <rules>").exit_code == 0
    store.tag("prod@2026-03-01", "release=first")
    store.delete("prod@2026-03-05")
    status = night(10, 0, ("healthy", "accepted"))
    assert all("new <rules>" in words(page) for page in ("site/gated/history.html", page_of(status.since)))
    first, _, _, fourth, sixth, *_ = (point.run for point in pipeline.prod.points)
    assert "release" in words(page_of(first))
    assert f'rel="next" href="../runs/{page_of(sixth).name}"' in page_of(fourth).read_text()

    # A new class in the test set.
    deliver("prod", 11, missed=40, noise=50, refunds=30)
    status = night(11, 0, ("healthy", "test_set_changed"))
    assert "30 examples added, the class 'refund' added. On the 400 shared examples, macro_f1 stayed" in status.summary
    assert Path("site/runs/mine.html").exists()
