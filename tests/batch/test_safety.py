"""A truth file that is still being written, a site that is published, and a batch file that is nested without end."""

from pathlib import Path

import pytest

from tests.helpers import refused, write

JOB = '[[job]]\nfiles = "in/{name}/{date}.csv"\ntruth_file = "gold.csv"\n'
LIMIT = "[job.check]\nmin = { accuracy = 0.96 }\n"


def gold(rows):
    write("gold.csv", "id,truth\n" + "".join(f"{row},{'ab'[row % 2]}\n" for row in rows))


def night(day):
    """The last ten of 200 answers are wrong."""
    lines = (f"{row},{'ab'[(row + (row >= 190)) % 2]}\n" for row in range(200))
    write(f"in/prod/2026-03-0{day}.csv", "id,prediction\n" + "".join(lines))


def accuracies(store):
    return [(run.examples, run.metrics.accuracy) for run in store.runs() if not run.superseded]


@pytest.mark.slow
@pytest.mark.parametrize("written", [20, 190])
def test_a_half_written_truth_file_retires_nothing(store, written):
    config = write("batch.toml", f'{JOB}test_set = "gold"\n{LIMIT}')
    for day, rows in enumerate((200, written, 200), 1):
        gold(range(rows))
        night(day)
        result = store.batch(config)
        assert (result.passed, ["cut short" in error for error in result.errors]) == (False, [True] * (rows < 200))
    assert accuracies(store) == [(200, 0.95)] * 3


@pytest.mark.long
def test_examples_that_are_meant_to_go_do_and_their_answers_are_kept(store):
    config = write("batch.toml", f'{JOB}test_set = "gold"\n')
    gold(range(200))
    night(1)
    store.batch(config)
    gold(range(100))
    store.truth("gold", "gold.csv", replace=True)
    night(2)
    assert (store.batch(config).errors, accuracies(store)) == ((), [(100, 1)] * 2)
    gold(range(200))
    assert (store.batch(config).errors, accuracies(store)) == ((), [(200, 0.95)] * 2)


def test_a_half_written_truth_file_replaces_no_partial_run(store):
    config = write("batch.toml", f"{JOB}partial = true\n{LIMIT}")
    night(1)
    for rows in (200, 100):
        gold(range(rows))
        result = store.batch(config)
    assert ("cut short" in result.errors[0], accuracies(store)) == (True, [(200, 0.95)])


@pytest.mark.slow
def test_a_site_with_no_examples_quotes_no_text(store):
    for day in (1, 2):
        write(
            f"in/prod/2026-03-0{day}.csv", f"id,truth,prediction,text\n1,a,{'ab'[day - 1]},secret\n2,b,a,secret {day}\n"
        )
    write("in/prod/2026-03-03.csv", "id,truth,prediction,text\n1,a,a,secret,and more\n")
    job = 'site = "site"\n[[job]]\nfiles = "in/{name}/{date}.csv"\nkeep = "text"\n'
    for setting, is_quoted in (("", True), ("examples = 0\n", False)):
        store.batch(write("batch.toml", setting + job))
        assert any("secret" in page.read_text() for page in Path("site").rglob("*.html")) == is_quoted


@pytest.mark.parametrize(
    "text", ["job = " + "[" * 5000 + "]" * 5000, "[[job]]\nfiles" + ".a" * 5000 + " = 1"], ids=["lists", "keys"]
)
def test_a_deeply_nested_batch_file(store, text):
    with refused("batch.toml", "nested"):
        store.batch(write("batch.toml", text))


@pytest.mark.slow
def test_a_purged_column_leaves_the_site(store):
    store.truth("t", id=range(200), truth=list("ab" * 100), keep={"note": ["Q7zebra"] * 200})
    night(1)
    config = write("batch.toml", 'site = "site"\n[[job]]\nfiles = "in/{name}/{date}.csv"\ntest_set = "t"\n')

    def is_published():
        store.batch(config)
        return any("Q7zebra" in page.read_text() for page in Path("site").rglob("*.html"))

    assert is_published()
    store.truth("t", purge="note")
    assert not is_published()


@pytest.mark.slow
def test_a_batch_clears_no_error_of_another_with_the_same_paths(store):
    for folder, second in (("a", "junk\n"), ("b", "truth,prediction\na,a\n")):
        write(f"{folder}/in/m/2026-03-01.csv", "truth,prediction\na,a\n")
        write(f"{folder}/in/m/2026-03-02.csv", second)
        store.batch(
            write(f"{folder}/job.toml", f'[[job]]\nfiles = "in/{{name}}/{{date}}.csv"\nexperiment = "{folder}"')
        )
    assert store.history(experiment="a").series[0].status.reason == "unreadable"
