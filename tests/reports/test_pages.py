"""Pages in a real browser."""

from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest

from evalstore import Store
from tests.helpers import noisy, pairs

HOSTILE = "</svg><script>window.ran=1</script><img src=x onerror='window.ran=1'>{{7*7}}"


@contextmanager
def opened(browser, path, **settings):
    """The page, which must ask for nothing, log nothing and fit its window."""
    context, events = browser.new_context(**settings), []
    page, url = context.new_page(), Path(path).resolve().as_uri()
    for event in ("console", "pageerror"):
        page.on(event, events.append)
    page.on("request", lambda request: request.url == url or events.append(request.url))
    page.goto(url)
    yield page
    assert page.locator("html").bounding_box()["width"] >= page.locator("html").evaluate("html => html.scrollWidth")
    assert events == []
    context.close()


@pytest.fixture(scope="module")
def five_runs(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("five") / "store.duckdb")
    truth = np.random.default_rng(0).integers(0, 20, 4000)
    for seed, (name, recall) in enumerate({"base": 0.7, "best": 0.81, "twin": 0.8, "weak": 0.6, "fair": 0.75}.items()):
        store.ingest(
            truth=truth, prediction=noisy(truth, recall, seed), name=name, tag={"seed": seed}, slice={"odd": truth % 2}
        )
    return store.report(output=store.path.with_name("report.html"))


@pytest.mark.xdist_group("five runs")
def test_the_report_answers_sorts_and_filters(browser, five_runs):
    assert Path(five_runs.output).stat().st_size < 500_000
    with opened(browser, five_runs.output) as page:
        assert "could be noise" in page.inner_text("h1")
        assert "can't be told apart" in page.inner_text(".lede")
        assert page.locator("#scores").count() == 0
        board = page.locator("#leaderboard table").first
        assert board.locator("tbody th").all_inner_texts()[2:] == ["fair", "base", "weak"]
        board.get_by_role("button", name="From baseline").click()
        assert board.locator("tbody th").all_inner_texts()[:3] == ["weak", "base", "fair"]
        page.locator("#classes input").first.fill("7")
        shown = page.locator("#classes table").first.locator("tbody th:visible").all_inner_texts()
        assert [text.split()[0] for text in shown] == ["7", "17"]
        assert all(page.locator(link.get_attribute("href")).count() == 1 for link in page.locator("nav a").all())


@pytest.mark.xdist_group("five runs")
def test_the_report_reads_without_script_on_a_dark_phone(browser, five_runs):
    settings = {"viewport": {"width": 360, "height": 700}, "color_scheme": "dark", "java_script_enabled": False}
    with opened(browser, five_runs.output, **settings) as page:
        assert five_runs.answer[0] == page.inner_text("h1")
        assert page.locator("#leaderboard svg:visible").count() == 1


def test_users_text_stays_text(browser, store):
    data = {"truth": [HOSTILE, "b"] * 4, "id": [HOSTILE + str(n) for n in range(8)], "positive": HOSTILE}
    data |= {"slice": {HOSTILE: [HOSTILE] * 8}, "keep": {"k" + HOSTILE: [HOSTILE] * 8}}
    for day, score in ((1, [0.9, 0.1] * 4), (2, [0.2, 0.3] * 4)):
        store.ingest(
            name=HOSTILE, experiment=HOSTILE, tag={HOSTILE: HOSTILE * day}, score=score, at=f"2026-03-0{day}", **data
        )
    store.check(2, baseline=1)
    store.history(output="history.html")
    for path in ("history.html", store.report(output="report.html").output):
        with opened(browser, path) as page:
            assert (page.evaluate("window.ran"), page.locator("img").count(), page.locator("script").count()) == (
                None,
                0,
                1,
            )
            assert HOSTILE in page.inner_text("body")
    assert "<script" not in store.metrics(1)._repr_html_() + store.runs()._repr_html_()


def test_plain_words_on_what_a_number_hides(store):
    store.ingest(name="lazy", **pairs("aa " * 95 + "az " + "ba " * 4))
    cautions = " ".join(store.report(output="report.html").cautions)
    for words in (
        "Accuracy hides a failing class",
        "always guessing the largest class",
        "labels that the truth lacks: 'z'",
    ):
        assert words in cautions
    assert "Accuracy hides" in Path("report.html").read_text()


def test_axis_labels_are_not_rounded_together(browser, store):
    truth = np.arange(400) % 2
    for seed, recall in enumerate((0.9, 0.8)):
        store.ingest(truth=truth, prediction=noisy(truth, recall, seed), name=f"r{seed}")
    with opened(browser, store.report(output="report.html").output) as page:
        labels = page.locator("#leaderboard .wide svg text").all_text_contents()
    assert len(labels) == len(set(labels)) > 7


def test_a_thousand_classes_stay_readable(store):
    truth = np.repeat(np.arange(1000), 5)
    for seed in (0, 1):
        store.ingest(truth=truth, prediction=noisy(truth, 0.7, seed), name=f"r{seed}")
    page = Path(store.report(output="report.html", resamples=100).output).read_text()
    assert len(page) < 200_000
    assert "of 1,000" in page


def test_curves_do_not_grow_with_the_rows(store):
    sizes = []
    for rows in (2000, 60_000):
        rng = np.random.default_rng(0)
        truth = rng.random(rows) < 0.3
        run = store.ingest(truth=truth, score=1 / (1 + np.exp(-rng.normal(2 * truth - 1))), name=f"r{rows}")
        page = Path(store.report(run, output="report.html").output).read_text()
        assert page.count('role="img"') == 4
        sizes.append(len(page))
    assert sizes[1] < 1.1 * sizes[0]
