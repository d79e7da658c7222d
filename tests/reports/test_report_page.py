"""A report as its reader uses it, in Chromium."""

import re
import shlex
from contextlib import contextmanager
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


@contextmanager
def unfolded(browser, path, **settings):
    with opened(browser, path, **settings) as page:
        for heading in page.locator("details:not([open]) > summary > h2").element_handles():
            heading.click()
        yield page


def names(page, table):
    return page.locator(f"{table} tbody th .name").all_inner_texts()


@pytest.mark.long
def test_any_two_runs_either_way_round(browser, report):
    store = Store(Path(report.output).with_name("store.duckdb"))
    tested = store.compare(HOSTILE, "base", "best", all_pairs=True, resamples=200).comparisons[0]
    with unfolded(browser, report.output) as page:
        page.locator("#baseline").select_option(label=HOSTILE)
        page.locator("#run").select_option(label="base")
        assert page.inner_text("#compare .verdict").startswith(f"base is better than {HOSTILE}")
        tiles = page.locator("#compare dd").all_inner_texts()
        interval = f"{tested.low:+.4f} to {tested.high:+.4f}"
        assert tiles == [f"{tested.delta:+.4f}", interval, "<0.0001", str(tested.fixed), str(tested.broken)]
        worst = next(
            row for row in tested.classes if row.label == names(page, "#class-list")[0].replace("\\u202e", "\u202e")
        )
        first = page.locator("#class-list tbody tr").first.locator("td").all_inner_texts()
        assert first[1:4] == [f"{worst.baseline_value:.3f}", f"{worst.value:.3f}", f"{worst.delta:+.3f}"]
        assert page.locator("#scores summary:visible").all_inner_texts()[2] == "Calibration of base"

        page.get_by_role("button", name="Swap").click()
        mirrored = page.locator("#class-list tbody tr").first.locator("td").all_inner_texts()
        assert mirrored[1:4] == [first[2], first[1], first[3].replace("+", "−")]
        assert page.locator("#compare dd").all_inner_texts()[3:] == [tiles[4], tiles[3]]


@pytest.mark.chromium
def test_the_script_shows_what_the_page_shows_without_it(browser, report):
    parts = ["#compare", "#class-list tbody", "#slice-list tbody", "#confusion-changes tbody", "#examples .lists"]
    seen = []
    for scripted in (False, True):
        with unfolded(browser, report.output, java_script_enabled=scripted) as page:
            assert page.inner_text("h1") == report.decision.headline
            if scripted:
                page.locator("#confusions .versus .table-tools button").click()
            seen.append([re.sub(r"\s", "", page.text_content(part)) for part in parts])
    assert seen[0] == seen[1]


def test_sorting_filtering_and_a_link_that_keeps_them(browser, report):
    with unfolded(browser, report.output) as page:
        page.get_by_text("More metrics").click()
        page.locator("#metrics-1").get_by_role("button", name="mean cost").click()
        assert names(page, "#metrics-1") == [HOSTILE, "base", "best"]
        averages = page.locator("table", has_text="weighted recall")
        for _ in range(2):
            averages.get_by_role("button", name="weighted recall").click()
        assert averages.locator("tbody .name").all_inner_texts() == [HOSTILE, "base", "best"]

        search, status = page.get_by_label("Filter classes").first, page.locator("#classes [role=status]").first
        search.fill("zebra")
        assert status.inner_text() == "No match for “zebra” in 12 classes"
        search.fill("C1")
        assert (status.inner_text(), names(page, "#class-list")) == ("2 of 12 classes match “C1”", ["c1", "c10"])
        page.locator("#run").select_option(label=HOSTILE)
        page.locator("#classes").evaluate("it => it.scrollIntoView()")
        page.wait_for_function("location.hash.includes('at=classes')")
        view, link = page.inner_text("#class-list"), page.url
        page.goto("about:blank")
        page.goto(link)
        assert (page.inner_text("#class-list"), names(page, "#metrics-1")[0]) == (view, HOSTILE)
        assert page.evaluate("document.activeElement.id") == "classes"


@pytest.mark.long
def test_every_kind_of_row_leads_to_examples_and_a_command_with_their_total(browser, report):
    store = Path(report.output).with_name("store.duckdb")
    with unfolded(browser, report.output) as page:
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
            page.wait_for_function("history.state === null")
            assert row.evaluate("row => row === document.activeElement")
        assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)
        assert "\u202e" not in page.content()


@pytest.mark.long
def test_a_link_names_what_it_shows_and_back_closes_its_dialog(browser, report):
    store = Store(Path(report.output).with_name("store.duckdb"))
    with opened(browser, report.output) as page:
        page.get_by_role("heading", name="Classes").click()
        page.locator("#run").select_option(label="base")
        page.locator("#class-list").get_by_role("button", name="Support").click()
        page.locator("#class-list").get_by_role("button", name="c2", exact=True).click()
        view, link = page.inner_text("dialog h2"), page.url
        assert {"class=c2", "run=base", "class-list.sort=-Support"} <= set(link.partition("#")[2].split("&"))
        page.go_back()
        page.locator("dialog").wait_for(state="hidden")
        assert page.locator("#class-list").is_visible()
    later = store.report("base", HOSTILE, output="later.html", resamples=200).output
    with opened(browser, later) as page:
        page.goto("about:blank")
        page.goto(f"{Path(later).resolve().as_uri()}#{link.partition('#')[2]}")
        assert (page.inner_text("dialog h2"), page.locator("#run option:checked").inner_text()) == (view, "base")
        page.go_back()
        page.locator("dialog").wait_for(state="hidden")
        assert page.locator("#class-list").is_visible()
        assert page.inner_text("#gone").strip() == "This link names “best”, which is not on this page."


def test_one_table_has_every_run_s_calibration_and_no_label_of_the_trade_off_covers_another(browser, report):
    with unfolded(browser, report.output) as page:
        verdicts = page.locator("#score-list td.wrap").all_inner_texts()
        assert verdicts == [it.verdict for it in report.calibration] == ["underconfident"] * 3
        assert page.locator("#measures text.label").all_text_contents() == ["1", "2", "3"]
        assert "evalstore truth gold suspects.csv" in page.inner_text("#suspects")


@pytest.mark.long
def test_an_old_version_s_commands_carry_it(browser, store):
    truth = np.arange(300) % 3
    store.truth("gold", id=range(300), truth=truth)
    for seed in (0, 1):
        guesses = np.where(np.arange(300) < 5, 0, noisy(truth, 0.8, seed))
        store.ingest(id=range(300), prediction=guesses, test_set="gold", name=f"r{seed}", slice={"half": truth < 1})
    store.truth("gold", id=[1], truth=[0])
    with unfolded(browser, store.report(truth_version=1, output="report.html", resamples=100).output) as page:
        commands = [it for it in page.locator("code").all_text_contents() if re.match("evalstore (?!truth)", it)]
        assert len(commands) >= 5
        assert all(it.endswith(" --truth-version 1") for it in commands)
    with opened(browser, store.report(output="report.html", resamples=100).output) as page:
        assert page.inner_text("#corrections p").startswith("Correcting 1 label took the macro F1 of")


@pytest.mark.long
def test_missed_spans_lead_to_their_sentences_and_counts_agree_with_lists(browser, store):
    truth = [["B-X", "O", "B-Y"]] * 3
    store.ingest(
        truth=truth, prediction=[["O", "O", "O"], ["O", "O", "B-Y"], ["B-X", "O", "B-X"]], task="spans", name="a"
    )
    store.ingest(truth=truth, prediction=[["B-X", "O", "O"], *truth[1:]], task="spans", name="b")
    with unfolded(browser, store.report(output="report.html", resamples=100).output) as page:
        assert page.inner_text("[data-slot=fixed]") == "3 (2 wholly)"
        assert page.inner_text("#examples .lists summary") == "Better in b than in a 3"
        missed = page.locator("#mistakes th", has_text="missed").evaluate("it => it.cellIndex")
        page.locator("#mistakes tbody tr").nth(1).locator("td").nth(missed - 1).get_by_role("button").click()
        assert (page.inner_text("dialog h2"), page.inner_text("dialog summary")) == ("Spans: missed", "Wrong in a 2")
        assert '"total": 2,' in cli(*shlex.split(page.inner_text("dialog code"))[1:], "--format", "json").stdout


def test_curves_and_the_matrix_by_keyboard(browser, report):
    with unfolded(browser, report.output) as page:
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
    with unfolded(browser, report.output) as page:
        for place, entry in enumerate(report.entries):
            page.locator("#run").select_option(label=entry.name)
            own = page.locator("#scores [data-run]:visible .plot path").all()
            keys = page.locator(".legend span", has_text=entry.name).locator("path").all()
            assert (len(own), len(keys)) == (3, 3)
            assert {path.get_attribute("stroke") for path in own + keys} == {f"var(--series-{place})"}


def test_on_a_phone_the_verdicts_and_the_first_column_stay_in_view(browser, report):
    with unfolded(browser, report.output, **PHONE) as page:
        for verdict in page.locator(":is(#ranking, #class-list, #slice-list, .tradeoff) tr:first-child td.text").all():
            assert verdict.bounding_box()["x"] + verdict.bounding_box()["width"] <= 360
        assert page.locator(".chooser").evaluate("it => getComputedStyle(it).position") == "static"
        name = page.locator("#class-list tbody th", has_text="example.org")
        before = name.bounding_box()
        assert (
            page.locator("#class-list").evaluate("it => (it.parentNode.scrollLeft = 100, it.parentNode.scrollLeft)")
            == 100
        )
        assert name.bounding_box()["x"] == before["x"]
        assert before["width"] < 180


@pytest.mark.chromium
def test_print_cuts_no_column_and_stops_a_long_list(browser, report):
    with unfolded(browser, report.output, viewport={"width": 700, "height": 900}) as page:
        page.emulate_media(media="print")
        page.evaluate("dispatchEvent(new Event('beforeprint'))")
        assert page.locator("#confusion-list tbody tr").count() == 50
        assert page.inner_text("#confusions [role=status]").startswith("The first 50 of")
        wide = "all => all.filter(it => it.getBoundingClientRect().right > 701).map(it => it.id || it.className)"
        assert page.locator("table, figure").evaluate_all(wide) == []


@pytest.mark.parametrize("settings", [{"color_scheme": "light"}, {"color_scheme": "dark", **PHONE}])
def test_axe_finds_nothing_serious(browser, report, settings):
    need(AXE.exists(), "axe-core is not installed; run npm install")
    serious = """async () => (await axe.run({resultTypes: ["violations"]})).violations
        .filter(it => ["serious", "critical"].includes(it.impact)).map(it => [it.id, it.nodes[0].html])"""
    with unfolded(browser, report.output, **settings) as page:
        page.evaluate(AXE.read_text())
        assert page.evaluate(serious) == []
        page.locator("#class-list tbody button").first.click()
        assert page.evaluate(serious) == []


@pytest.mark.long
def test_any_of_a_thousand_classes_is_found_and_the_weakest_come_first(browser, store):
    truth = np.repeat(np.arange(1000), 3)
    store.ingest(truth=truth, prediction=np.where(truth < 20, 777, noisy(truth, 0.8, 0)), name="run")
    with opened(browser, store.report(metric="macro_fpr", output="report.html").output) as page:
        rare = store.metrics("run").confusion
        rare = next(it for it in reversed(rare) if it.truth != it.predicted and it.count == 1)
        page.evaluate("name => { location.hash = `class=${name}`; }", rare.truth)
        assert f"{rare.predicted} (1)" in page.inner_text(".own-confusions")
        page.get_by_role("button", name="Close").click()
        page.wait_for_function("!location.hash.includes('class=')")
        assert (names(page, "#class-list")[0], len(names(page, "#class-list"))) == ("777", 25)
        page.get_by_label("Filter classes").fill("7")
        page.locator("#class-list tbody button").first.click()
        assert page.inner_text("dialog h2") == "Class 7"
        assert page.inner_text(".own-confusions").startswith("Taken for 777 (3)")
        assert page.locator("dialog details").first.locator(".example").count() == 3
