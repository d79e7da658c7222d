"""A report as its reader uses it, in Chromium."""

import re
import shlex
from pathlib import Path

import numpy as np
import pytest

from evalstore import Store
from tests.helpers import ROOT, cli, need, noisy
from tests.reports.test_pages import HOSTILE, opened

pytestmark = pytest.mark.xdist_group("report page")

AXE = ROOT / "node_modules/axe-core/axe.min.js"
LONG = "https://example.org/" + "averyveryverylongname" * 5
ODD = "it's\u202e" + HOSTILE
PHONE = {"viewport": {"width": 360, "height": 700}}


@pytest.fixture(scope="module")
def report(tmp_path_factory):
    """Three scored runs, of which `best` is weak where region and device cross."""
    store, rng = Store(tmp_path_factory.mktemp("page") / "store.duckdb"), np.random.default_rng(0)
    labels = [*(f"c{n}" for n in range(1, 11)), LONG, ODD]
    truth, region, device = (
        rng.integers(0, 12, 1500),
        rng.choice(["asia", HOSTILE], 1500),
        rng.choice(["a", "b", "c"], 1500),
    )
    for name, skill in {"base": 2.4, "best": 3.6, HOSTILE: 1.6}.items():
        lost = 2.5 * ((name == "best") & (region == "asia") & (device == "a"))
        odds = np.exp(rng.normal(size=(1500, 12)) + np.eye(12)[truth] * (skill - lost)[:, None])
        store.ingest(
            truth=np.array(labels)[truth],
            score=odds / odds.sum(axis=1, keepdims=True),
            classes=labels,
            name=name,
            slice={"region": region},
            keep={"device": device, "text": [f"{HOSTILE} {n}" for n in range(1500)]},
            measure={"cost": np.full(1500, skill)},
        )
    return store.report(output=store.path.with_name("report.html"), resamples=200)


def names(page, table):
    return page.locator(f"{table} tbody th .name").all_inner_texts()


def test_any_two_runs_either_way_round(browser, report):
    store = Store(Path(report.output).with_name("store.duckdb"))
    tested = store.compare(HOSTILE, "base", "best", all_pairs=True, resamples=200).comparisons[0]
    with opened(browser, report.output) as page:
        page.locator("#baseline").select_option(label=HOSTILE)
        page.locator("#run").select_option(label="base")
        assert page.inner_text("#compare .verdict").startswith(f"base is better than {HOSTILE}")
        tiles = page.locator("#compare dd").all_inner_texts()
        interval = f"{tested.low:+.4f} to {tested.high:+.4f}"
        assert tiles == [f"{tested.delta:+.4f}", interval, "<0.0001", "▲ better", str(tested.fixed), str(tested.broken)]
        worst = next(
            row for row in tested.classes if row.label == names(page, "#class-list")[0].replace("\\u202e", "\u202e")
        )
        first = page.locator("#class-list tbody tr").first.locator("td").all_inner_texts()
        assert first[1:4] == [f"{worst.baseline_value:.3f}", f"{worst.value:.3f}", f"{worst.delta:+.3f}"]
        assert page.locator("#scores summary:visible").all_inner_texts()[1] == "Calibration of base"

        page.get_by_role("button", name="Swap").click()
        mirrored = page.locator("#class-list tbody tr").first.locator("td").all_inner_texts()
        assert mirrored[1:4] == [first[2], first[1], first[3].replace("+", "−")]
        assert page.locator("#compare dd").all_inner_texts()[3:] == ["▼ worse", tiles[5], tiles[4]]


def test_the_script_shows_what_the_page_shows_without_it(browser, report):
    parts = ["#compare", "#class-list tbody", "#slice-list tbody", "#confusion-changes tbody", "#examples .lists"]
    seen = []
    for scripted in (False, True):
        with opened(browser, report.output, java_script_enabled=scripted) as page:
            assert page.inner_text("h1") == report.answer[0]
            if scripted:
                page.locator("#confusions .versus .table-tools button").click()
            seen.append([re.sub(r"\s", "", page.text_content(part)) for part in parts])
    assert seen[0] == seen[1]


def test_sorting_filtering_and_a_link_that_keeps_them(browser, report):
    with opened(browser, report.output) as page:
        page.locator("#metrics-1").get_by_role("button", name="mean cost").click()
        assert names(page, "#metrics-1") == [HOSTILE, "base", "best"]
        page.get_by_text("More metrics").click()
        averages = page.locator("table", has_text="weighted recall")
        for _ in range(2):
            averages.get_by_role("button", name="weighted recall").click()
        assert averages.locator("tbody .name").all_inner_texts() == [HOSTILE, "base", "best"]

        search, status = page.get_by_label("Filter classes").first, page.locator("#classes [role=status]").first
        search.fill("zebra")
        assert status.inner_text() == "No match for “zebra” in 12 classes"
        search.fill("C1")
        assert (status.inner_text(), names(page, "#class-list")) == ("2 of 12 classes match", ["c1", "c10"])
        page.locator("#run").select_option(label=HOSTILE)
        page.get_by_role("link", name="Classes").click()
        view, link = page.inner_text("#class-list"), page.url
        page.goto("about:blank")
        page.goto(link)
        assert (page.inner_text("#class-list"), names(page, "#metrics-1")[0]) == (view, HOSTILE)
        assert page.evaluate("document.activeElement.id") == "classes"


def test_every_kind_of_row_leads_to_examples_and_a_command_with_their_total(browser, report):
    store = Path(report.output).with_name("store.duckdb")
    with opened(browser, report.output) as page:
        rows = [page.locator("#class-list button", has_text="it's"), page.locator("#confusion-list tbody button").first]
        rows += [page.locator("#slice-list button", has_text="script"), page.locator(".discovered button").first]
        assert rows[-1].inner_text() in ("region = asia and device = a", "device = a and region = asia")
        for row in rows:
            row.press("Enter")
            last = page.locator("dialog details").last
            assert HOSTILE in last.locator(".example").first.inner_text()
            # Only a shell reads the escapes that spell a direction override.
            command = re.sub(r"\$'(.*)'", lambda _: shlex.quote(ODD), last.locator("code").inner_text())
            listed = cli(*shlex.split(command)[1:], "--store", store, "--format", "json").stdout
            assert f'"total": {last.locator("summary span").inner_text().split()[-1]},' in listed
            page.keyboard.press("Escape")
            assert row.evaluate("row => row === document.activeElement")
        assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)
        assert "\u202e" not in page.content()


def test_curves_and_the_matrix_by_keyboard(browser, report):
    with opened(browser, report.output) as page:
        curve, readout = page.locator("[data-reads]").first, page.locator("output").first
        curve.press("ArrowRight")
        assert re.match(r"best at a threshold of [\d.]+: precision [\d.]+, recall", readout.inner_text())
        curve.press("ArrowDown")
        assert readout.inner_text().startswith("base at")
        curve.hover()
        assert readout.inner_text().startswith(HOSTILE)
        page.locator(".matrix:visible button[tabindex='0']").press("ArrowDown")
        page.keyboard.press("Enter")
        assert " taken for " in page.inner_text("dialog h2")


def test_a_run_keeps_its_colour_and_has_its_own_threshold_chart(browser, report):
    with opened(browser, report.output) as page:
        for place, entry in enumerate(report.entries):
            page.locator("#run").select_option(label=entry.name)
            own = page.locator("#scores [data-run]:visible .plot path").all()
            keys = page.locator(".legend span", has_text=entry.name).locator("path").all()
            assert (len(own), len(keys)) == (3, 3)
            assert {path.get_attribute("stroke") for path in own + keys} == {f"var(--series-{place})"}


def test_on_a_phone_the_first_column_stays_in_view(browser, report):
    with opened(browser, report.output, **PHONE) as page:
        name = page.locator("#class-list tbody th", has_text="example.org")
        before = name.bounding_box()
        assert (
            page.locator("#class-list").evaluate("it => (it.parentNode.scrollLeft = 300, it.parentNode.scrollLeft)")
            == 300
        )
        assert name.bounding_box()["x"] == before["x"]
        assert before["width"] < 180


def test_print_cuts_nothing(browser, report):
    with opened(browser, report.output, viewport={"width": 700, "height": 900}) as page:
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#confusion-list tbody tr").count() > 50
        wide = "all => all.filter(it => it.getBoundingClientRect().right > 701).map(it => it.id || it.className)"
        assert page.locator("table, figure").evaluate_all(wide) == []


@pytest.mark.parametrize("settings", [{"color_scheme": "light"}, {"color_scheme": "dark", **PHONE}])
def test_axe_finds_nothing_serious(browser, report, settings):
    need(AXE.exists(), "axe-core is not installed; run npm install")
    serious = """async () => (await axe.run({resultTypes: ["violations"]})).violations
        .filter(it => ["serious", "critical"].includes(it.impact)).map(it => [it.id, it.nodes[0].html])"""
    with opened(browser, report.output, **settings) as page:
        page.evaluate(AXE.read_text())
        assert page.evaluate(serious) == []
        page.locator("#class-list tbody button").first.click()
        assert page.evaluate(serious) == []


def test_any_of_a_thousand_classes_is_found_and_the_weakest_come_first(browser, store):
    truth = np.repeat(np.arange(1000), 3)
    store.ingest(truth=truth, prediction=np.where(truth < 20, 777, noisy(truth, 0.8, 0)), name="run")
    with opened(browser, store.report(metric="macro_fpr", output="report.html").output) as page:
        assert (names(page, "#class-list")[0], len(names(page, "#class-list"))) == ("777", 25)
        page.get_by_label("Filter classes").fill("7")
        page.locator("#class-list tbody button").first.click()
        assert page.inner_text("dialog h2") == "Class 7"
        assert page.locator("dialog details").first.locator(".example").count() == 3
