"""Pages in a real browser."""

from contextlib import contextmanager
from pathlib import Path

HOSTILE = "</svg><script>window.ran=1</script><img src=x onerror='window.ran=1'>{{7*7}}"


@contextmanager
def opened(browser, path, **settings):
    """The page, which must ask for nothing, log nothing and fit its window."""
    context, events = browser.new_context(**settings), []
    page, url = context.new_page(), Path(path).resolve().as_uri()
    for event in ("console", "pageerror"):
        page.on(event, lambda it: events.append(it))
    page.on("request", lambda request: request.url.partition("#")[0] == url or events.append(request.url))
    page.goto(url)
    yield page
    assert page.locator("html").bounding_box()["width"] >= page.locator("html").evaluate("html => html.scrollWidth")
    assert events == []
    context.close()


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
            assert (
                page.evaluate("window.ran"),
                page.locator("img").count(),
                page.locator("script[type=module]").count(),
            ) == (
                None,
                0,
                1,
            )
            assert HOSTILE in page.inner_text("body")
    assert "<script" not in store.metrics(1)._repr_html_() + store.runs()._repr_html_()
