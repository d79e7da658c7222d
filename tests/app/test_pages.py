"""What the app's pages say, as a program that follows their links sees it."""

import csv
import threading
from collections import Counter
from pathlib import Path
from urllib.parse import parse_qs, urlsplit

import pytest
from starlette.datastructures import QueryParams

from evalstore import Store
from evalstore.app import editors
from evalstore.review.queues import QueueRequest
from tests.reports.test_pages import HOSTILE


@pytest.mark.long
def test_every_link_leads_to_a_page_on_which_users_text_is_text(shared):
    todo, seen, kinds = ["/"], {"/"}, Counter()
    for path in todo:
        answer = shared.get(path)
        assert answer.status == 200, path
        assert "<img src=x" not in answer.html
        for href in answer.find('<a [^>]*href="(/[^"]*)"'):
            kind = urlsplit(href).path, *sorted(parse_qs(urlsplit(href).query))
            if href not in seen and kinds[kind] < 2:
                kinds[kind] += 1
                seen.add(href)
                todo.append(href)
    paths = "/runs /runs.csv /report /threshold /examples /example /monitoring /history /reviews /test-set/version"
    assert set(paths.split()) <= {kind[0] for kind in kinds}


def test_home_names_leaders_trouble_and_what_waits(shared):
    text = shared.get("/").text
    assert "prod in mail ✕ failing regression" in text
    assert "tomorrow @3 in pets 30 examples pending" in text
    assert "Highest macro F1 good 0.9750 poor" in text


def test_home_ranks_seeds_by_their_mean_and_only_on_the_same_examples(store, serve):
    for name, seed, wrong in (("lucky", 1, 6), ("lucky", 2, 0), ("steady", 1, 1), ("steady", 2, 1)):
        store.ingest(
            truth=list("ab" * 5),
            prediction=list("ba" * 5)[:wrong] + list("ab" * 5)[wrong:],
            name=name,
            tag={"seed": seed},
        )
    store.ingest(truth=list("ab"), prediction=list("ab"), name="easy")
    text = serve().get("/").text
    assert "steady mean of 2 0.8990 lucky mean of 2 0.7000 1 more can’t be ranked" in text


@pytest.mark.long
@pytest.mark.parametrize(
    ("query", "ids"),
    [
        ({}, [3, 2, 1, 6, 5, 4]),
        ({"reverse": 1, "experiment": "mail"}, [4, 5, 6]),
        ({"where": ["lr<0.05"]}, [1]),
        ({"where": ["macro_f1>0.5", "name~O"], "sort": "recall[cat]", "experiment": "pets"}, [1, 2]),
        ({"sort": "lr", "reverse": 1, "where": "lr>0"}, [2, 1]),
    ],
)
def test_the_runs_are_those_of_the_command_and_of_the_download(shared, query, ids):
    page = shared.get("/runs", **query)
    assert page.find(r'name="run" value="@(\d+)"') == list(map(str, ids))
    assert [run["id"] for run in page.from_command()] == ids
    table = shared.get(page.find('href="(/runs.csv[^"]*)"')[0]).body.decode()
    assert [int(row["id"]) for row in csv.DictReader(table.splitlines())] == ids


def test_a_bad_filter_is_named_beside_the_form(shared):
    page = shared.get("/runs", where="macro_f1>high")
    assert page.status == 400 and "compares macro_f1 with a number" in page.text
    assert page.find('aria-label="Remove ([^"]*)"') == ["macro_f1>high"]


@pytest.mark.parametrize(
    "query", [{"page": 3}, {"baseline": "@1", "only": "broken"}, {"where": f"home={HOSTILE}", "search": "NOTE 1"}]
)
def test_the_examples_are_those_of_the_command(shared, query):
    page = shared.get("/examples", run="@2", **query)
    listed = [example["id"] for example in page.from_command()["examples"]]
    assert listed and page.find(r'href="/example\?id=(\w+)') == listed


def test_a_comparison_reaches_the_report_s_conclusion(shared):
    page = shared.get("/report", run=["@2", "@1"], metric="accuracy")
    assert page.find("<h1>(.*?)</h1>") == [page.from_command()["decision"]["headline"]] == ["good is better than poor."]


@pytest.mark.parametrize(
    ("path", "words"),
    [
        ("/report?run=@99", "There is no run @99"),
        ("/examples", "lacks its run"),
        ("/examples?run=@1&page=0", "The page must be"),
        ("/example?id=none&run=@1", "no example 'none'"),
        ("/review?id=../evalstore", "no such review"),
        ("/test-set/version?name=pets&version=9", "no version 9"),
        ("/threshold?run=@4&threshold=nan", "needs a number"),
    ],
)
def test_a_bad_address_gets_its_cause(shared, path, words):
    answer = shared.get(path)
    assert answer.status == 400 and words in answer.text


def test_a_model_s_labels_are_called_so(store, serve):
    store.truth("t", id=[1, 2], truth=["a", "b"], judge="gpt")
    store.ingest(id=[1, 2], prediction=["a", "a"], test_set="t", name="run")
    client = serve()
    for path in ("/", "/runs", "/report?run=@1", "/examples?run=@1", "/examples?run=@1", "/example?id=1&run=@1"):
        assert "model-labelled" in client.get(path).text


def test_runs_with_no_labels_show_where_they_differ(pets, serve):
    pets.ingest(id=["p120", "p121"], prediction=["cat", "cat"], name="other", test_set="pets", partial=True)
    page = serve().get("/report", run=["@3", "@7"])
    assert "awaiting its truth" in page.text and "dog cat 1" in page.text


@pytest.mark.slow
def test_slow_work_shows_its_progress_and_holds_up_no_other_page(pets, serve, monkeypatch):
    go_on, overview = threading.Event(), Store.overview
    monkeypatch.setattr(Store, "overview", lambda store: go_on.wait(60) and overview(store))
    client = serve()
    waiting = client.send("GET", "/", Accept="text/html")
    assert waiting.status == 202 and "poor" in client.get("/runs").text
    (progress,) = waiting.find('data-href="([^"]*)"')
    assert b'"done":false' in client.get(progress).body
    go_on.set()
    assert "6 runs" in client.get("/").text


def start(app, address, **form):
    return app.post(address, reviewer="ann", size=5, **form)


@pytest.mark.long
def test_a_label_is_corrected_where_it_is_seen(pets, serve):
    app = serve()
    (link,) = app.get("/example", id="p7", test_set="pets").find('href="([^"]*)">Correct its label')
    (action,) = app.get(link).find('<form method="post" action="([^"]*)"')
    page = start(app, action, kind="chosen")
    assert "Example p7 1 of 1" in page.text
    summary = app.post(page.find('id="quick" method="post" action="([^"]*)"')[0], label="fox")
    assert "1 corrected" in app.post(summary.find('method="post" action="([^"]*)"')[0], revision=2).text
    assert pets.example("p7", test_set="pets").truth == "fox"
    refusal = start(app, "/reviews?test_set=pets&id=p130", kind="chosen")
    assert "None of these examples has a label" in refusal.text


def test_a_blind_sample_hides_kept_columns_that_hold_the_answer(store, serve):
    table = {"id": range(9), "text": ["hello"] * 9, "reply": ["It is spam", "It is ham", "It is ham"] * 3}
    reading = {"prediction": "reply", "extract": r"is (\w+)", "confidence": "sure", "keep": ["text", "reply", "sure"]}
    store.ingest(table | {"sure": [0.875] * 9}, **reading, test_set="t", partial=True, name="r")
    page = start(serve(), "/reviews?test_set=t", kind="sample", run="r")
    store.sample("r", size=5, output="sample.csv")
    for shown in (page.text, Path("sample.csv").read_text()):
        assert ("hello" in shown, "It is ham" in shown or "It is spam" in shown, "0.875" in shown) == (
            True,
            False,
            False,
        )
    assert "--size 5" in page.text
    assert len(store.truth("t").versions) == 1


def test_a_run_that_only_a_judge_has_labelled_is_sampled_for_people(store, serve):
    store.truth("t", id=range(40), truth=list("ab") * 20, judge="model")
    store.ingest(id=range(40), prediction=list("abbb") * 10, test_set="t", name="r")
    assert store.sample("r", size=6, output="sample.csv").size == 6
    app = serve()
    assert "Starting records the draw" in app.get("/reviews", test_set="t").text
    assert "1 of 5" in start(app, "/reviews?test_set=t", kind="sample", run="r").text


def test_a_segmentation_keeps_its_characters(store, serve):
    store.truth("t", id=[1], truth=["un believ able"], task="segmentation")
    app = serve()
    page = start(app, "/reviews?test_set=t&id=1", kind="chosen")
    (action,) = page.find('id="quick" method="post" action="([^"]*)"')
    assert "Only the spaces may change" in app.post(action, text="un belief able").text
    assert "1 label to save" in app.post(action, text="unbeliev able").text


def test_a_version_whose_sentences_have_no_span_is_shown(store, serve):
    store.truth("t", id=[1, 2], truth=[["B-X"], ["O"]], task="spans")
    assert serve().get("/example", id="2", test_set="t").status == 200


def test_a_weighted_list_gives_the_weight_that_the_report_counts(store, serve):
    store.ingest(truth=list("aab"), prediction=list("bbb"), weight=[2, 3.5, 1], name="r")
    text = serve().get("/examples", run="r", only="wrong").text
    assert ("2 wrong examples weighing 5.5" in text, "weight 3.5" in text) == (True, True)


def test_spans_with_inclusive_ends_are_edited_and_saved_in_their_own_convention(store):
    rows = {"id": [1], "tokens": [["Ann", "met", "Bob", "Lee"]], "truth": [[[0, 0, "PER"], [2, 3, "PER"]]]}
    store.truth("t", rows, task="spans")
    run = store.ingest({"id": [1], "prediction": [[[0, 0, "PER"], [2, 3, "PER"]]]}, test_set="t", name="m")
    reviews = store.reviews()
    content = reviews.content(reviews.start(QueueRequest("chosen", "ann", runs=[run], test_set="t", ids=["1"])))
    example = content.examples["1"]
    assert editors.spans_to_edit(example, example.start) == [(0, 1, "PER"), (2, 4, "PER")]
    assert editors.label_in(QueryParams(text='[[2, 4, "ORG"]]'), content, example) == '[[2, 3, "ORG"]]'
