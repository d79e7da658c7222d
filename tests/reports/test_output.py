"""What a page's file holds."""

from pathlib import Path

from tests.helpers import refused


def test_a_name_that_promises_another_format_is_refused(store):
    store.ingest(truth=["a", "b"], prediction=["a", "a"], name="run")
    for write in (store.report, store.history):
        with refused("end its name in .html"):
            write(output="t.pdf")
    assert not Path("t.pdf").exists()


def test_control_characters_are_spelled_out_in_every_page(store):
    label = "safe\u202egpj.\x1bexe"
    for day in (1, 2):
        store.ingest(truth=[label, "b"], prediction=["b", label], name="run", at=f"2026-03-0{day}", tag={"t": label})
    store.history(output="history.html")
    pages = [Path(name).read_text() for name in ("history.html", store.report(output="report.html").output)]
    for page in (*pages, store.metrics("run")._repr_html_()):
        assert "safe\\u202egpj.\\x1bexe" in page
        assert not {"\u202e", "\x1b"} & set(page)
