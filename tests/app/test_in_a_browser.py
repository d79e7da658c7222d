"""The app's screens in a real browser, against the real server."""

import json
import re
import threading

import pytest

from evalstore import Store
from evalstore.review.queues import QueueRequest
from tests.app.helpers import click, go, press, settled, tab
from tests.helpers import ROOT, need, start, truth_of

AXE = ROOT / "node_modules/axe-core/axe.min.js"


def heading(page):
    return " ".join(page.inner_text("h1").split())


def begin(page, reviewer, path="/reviews?test_set=pets&kind=suspects&run=@1"):
    go(page, path).fill("[name=reviewer]", reviewer)
    return click(page, "button:text-is('Start')")


@pytest.mark.parametrize("settings", [{}, {"color_scheme": "dark", "viewport": {"width": 360, "height": 700}}])
def test_every_screen_fits_runs_no_user_s_script_and_passes_axe(browser, pets, serve, filled, settings):
    need(AXE.exists(), "axe-core is not installed; run npm install")
    reviews = pets.reviews()
    draft = reviews.start(QueueRequest("suspects", "ann", [1]))
    reviews.label(draft.id, "p1", "dog", was=None)
    screens = """/ /runs?x=tags.lr /runs?group_by=name&experiment=pets /report?run=@2&run=@1 /report?run=@3
        /threshold?run=@4 /examples?run=@2&baseline=@1&search=note+5 /example?id=p5&run=@1 /monitoring
        /history?experiment=mail /reviews
        /reviews?run=@1 /reviews?run=@4 /test-sets /test-set?name=pets /test-set/version?name=pets&version=1"""
    problems = (
        "async () => (await axe.run({resultTypes: ['violations']})).violations.map(it => [it.id, it.nodes[0].html])"
    )
    with tab(browser, serve(media=filled / "pictures").url, **settings) as page:
        for path in [*screens.split(), f"/review?id={draft.id}", f"/review/summary?id={draft.id}"]:
            go(page, path).evaluate(AXE.read_text())
            assert (page.evaluate(problems), page.evaluate("window.ran")) == ([], None), path
            assert page.evaluate("document.documentElement.scrollWidth <= innerWidth"), path
        assert (
            go(page, "/example?id=p5&run=@1").wait_for_function("() => document.images[0].naturalWidth").json_value()
            == 8
        )


@pytest.mark.long
def test_runs_are_filtered_tagged_plotted_and_compared(browser, pets, serve):
    with tab(browser, serve().url, "/runs") as page:
        page.keyboard.press("/")
        page.keyboard.type("lr>0")
        press(page, "Enter")
        page.check("#pick-all")
        page.fill("[name=tag]", "stage=prod")
        press(page, "Enter")
        assert [run.name for run in pets.runs(tag="stage=prod")] == ["good", "poor"]
        page.click("summary:text('Columns')")
        page.check("[value='tags.stage']")
        page.fill("[name=metric]", "recall[fox]")
        press(page, "Enter")
        assert {"stage", "recall[fox]"} <= set(page.locator("thead th").all_inner_texts())
        assert click(page, "a:text-is('Plot')").locator("figure circle").count() == 2
        page.check("#pick-all")
        assert heading(click(page, "#open-picked")) == "good is better than poor."
        assert page.url.partition("#")[0].endswith("/report?run=@1&run=@2")


@pytest.mark.long
def test_every_count_opens_that_many_examples(browser, shared):
    with tab(browser, shared.url, "/report?run=@1&run=@2") as page:
        tables = (
            "#class-list td a, #confusion-list td a, #confusion-changes td a, [data-counts] a, [data-run='1'] .matrix a"
        )
        counts = page.locator(tables).evaluate_all(
            "links => links.map(it => [it.textContent.trim(), it.getAttribute('href')])"
        )
        assert len(counts) > 30
        for count, href in dict.fromkeys(map(tuple, counts)):
            assert shared.get(href).find("<h1>(\\d+) ") == [count], href
        for href in page.locator("#slice-list a").evaluate_all("links => links.map(it => it.getAttribute('href'))"):
            assert shared.get(href).find("<h1>(.*?)</h1>") == ["60 examples"]
        assert "poor @2 against good @1" in click(page, "#examples-tab").inner_text("header")


@pytest.mark.long
def test_the_threshold_moves_and_its_counts_open_their_examples(browser, shared, filled):
    expected = Store(filled / "evalstore.duckdb").metrics(6, threshold=0.8)
    with tab(browser, shared.url, "/threshold?run=@6") as page:
        page.locator("#slider").fill("0.8")
        page.wait_for_url(re.compile("threshold=0.8"))
        assert page.locator(".tiles dd").first.inner_text() == f"{expected.metrics.f1:.4f}"
        assert "--threshold 0.8" in page.inner_text("footer")
        missed = click(page, "tr:has-text('spam') a[href*=false-negative]")
        assert heading(missed) == f"{expected.classes[1].fn} examples"


@pytest.mark.long
def test_a_regression_is_accepted(browser, pets, serve):
    with tab(browser, serve().url, "/monitoring") as page:
        assert heading(page) == "prod is failing regression"
        page.fill("[name=note]", "new rules")
        press(page, "Enter")
        assert "accepted" in heading(page)
    assert [(it.run_id, it.note) for it in pets.history(name="prod").series[0].acceptances] == [(6, "new rules")]


@pytest.mark.long
def test_slow_work_loads_its_page_when_it_is_done(browser, pets, serve, monkeypatch):
    go_on, tag = threading.Event(), Store.tag
    monkeypatch.setattr(Store, "tag", lambda *given: go_on.wait(60) and tag(*given))
    with tab(browser, serve().url, "/runs?experiment=pets") as page:
        page.check("[value='@1']")
        page.fill("[name=tag]", "slow=yes")
        page.click("#set-tag")
        page.wait_for_selector("#progress:has-text(' s)')")
        go_on.set()
        assert "yes" in settled(page).inner_text("tbody")


@pytest.mark.long
def test_suspects_are_reviewed_by_keyboard_and_saved_as_one_version(browser, pets, serve):
    with tab(browser, serve().url) as page:
        assert heading(begin(page, "ann")) == "Example p0 1 of 3"
        press(page, "a", "3", "u")
        assert (heading(page), page.inner_text("#editor h2")) == ("Example p1 2 of 3", "Your label")
        press(page, "2", "c")
        assert heading(page) == "3 labels to save" and pets.truth("pets").version == 1
        press(page, "s")
        assert heading(page) == "Saved as version 2: 2 corrected"
        assert page.inner_text("#effect tbody").split() == ["good", "0.9750", "0.9917", "+0.0167"]
        assert "review by ann" in click(page, "#changes a").inner_text("#labels")
    assert [truth_of(pets, "pets")[f"p{n}"] for n in range(3)] == ["cat", "dog", "cat"]


def test_a_sample_is_labelled_blind(browser, pets, serve):
    with tab(browser, serve().url) as page:
        begin(page, "ann", "/reviews?run=@3")
        example = heading(page).split()[1]
        assert page.inner_text("section.example").split() == ["text", "note", example[1:]]
        assert page.locator("#editor .primary").count() == 0
        page.keyboard.press("/")
        page.keyboard.type("wolf")
        press(page, "Enter")
        assert "No class is called 'wolf'" in page.inner_text("[role=alert]")
        page.keyboard.type("/F")
        press(page, "Enter", "s", "s")
        assert "Go on with the other 29" in page.inner_text("header")
    assert truth_of(pets, "pets")[example] == "fox"


@pytest.mark.long
def test_two_reviewers_and_two_tabs_overwrite_nothing_unawares(browser, pets, serve):
    url = serve().url
    with tab(browser, url) as ann, tab(browser, url) as bob, tab(browser, url) as again:
        begin(ann, "ann"), begin(bob, "bob"), go(again, ann.url)
        press(ann, "1", "2")
        press(again, "3")
        assert "Another tab changed this example" in again.inner_text("[role=alert]")
        press(bob, "3", "1", "s")
        press(ann, "s", "s")
        press(bob, "s")
        assert "2 examples got another label" in bob.inner_text("[role=alert]")
        assert bob.locator("#conflicts tbody tr").first.inner_text().split()[:6] == [
            "p0",
            "cat",
            "review",
            "by",
            "ann",
            "fox",
        ]
        click(bob, "button:text-is('Mine')"), click(bob, "button:text-is('Theirs')")
        press(bob, "s")
    assert [truth_of(pets, "pets")[it] for it in ("p0", "p1")] == ["fox", "dog"]


def test_a_review_survives_a_kill(browser, pets):
    def served():
        process = start("serve", "--port", "0", "--no-open", "--format", "json")
        return process, json.loads(process.stdout.readline())["url"]

    process, url = served()
    try:
        with tab(browser, url, "/test-sets") as page:
            press(begin(page, "ann"), "a", "a")
        process.kill()
        process.communicate()
        process, url = served()
        with tab(browser, url, "/reviews") as page:
            assert heading(click(page, "a:text('Suspect labels')")) == "Example p2 3 of 3"
            press(page, "u", "s", "s")
            assert heading(page) == "Saved as version 2: 1 corrected"
    finally:
        process.kill()
        process.communicate()


@pytest.mark.long
def test_spans_are_corrected_by_keyboard_once_their_truth_is_a_test_set(browser, store, serve):
    def run(name, first):
        rows = {"tokens": [["Ann", "Lee", "left", "Rome"], ["Hi"]], "truth": [["B-PER", "O", "O", "B-LOC"], ["O"]]}
        store.ingest(rows | {"prediction": [first, ["O"]]}, task="spans", name=name)

    run("a", ["B-PER", "I-PER", "O", "B-LOC"]), run("b", ["B-PER", "I-PER", "O", "B-LOC"])
    with tab(browser, serve().url, "/reviews?run=@1&run=@2") as page:
        click(page, "button:text('Make the test set')")
        click(page, "button:text-is('Start')")
        for key in ("Shift+ArrowRight", "2", "ArrowRight", "ArrowRight", "Backspace"):
            page.keyboard.press(key)
        press(page, "Enter", "s")
    assert json.loads(truth_of(store, "default")["1"]) == ["B-PER", "I-PER", "O", "O"]


@pytest.mark.long
def test_disputed_label_sets_are_ruled_on(browser, store, serve):
    for rater, labels in (("x", [["a"], ["a", "b"]]), ("y", [["b"], ["a", "b"]])):
        store.truth("t", id=[1, 2], truth=labels, task="multi-label", rater=rater)
    with tab(browser, serve().url, "/test-set?name=t") as page:
        click(click(page, "a:text('Rule on them')"), "button:text-is('Start')")
        page.keyboard.press("2" if page.is_checked("[value=a][name=class]") else "1")
        press(page, "Enter", "s")
    assert (truth_of(store)["1"], store.truth("t").agreement.disputed) == ('["a","b"]', 0)
