"""The site in a real browser."""

from datetime import UTC, date, datetime, timedelta
from pathlib import Path

import pytest

from evalstore.batch.pages import Pages
from tests.batch.nights import night_file
from tests.helpers import write
from tests.reports.test_pages import HOSTILE, opened

PHONE = {"viewport": {"width": 360, "height": 700}}


@pytest.mark.long
def test_a_site_on_a_phone_filters_its_runs_and_warns_when_it_is_old(browser, store, monkeypatch):
    # A run's own report is tested elsewhere, and takes most of the time.
    monkeypatch.setattr("evalstore.batch.site._Site._report", lambda *_: "<!doctype html>\n")
    rows = night_file().splitlines()[1::20]
    days = [date(2026, 2, 24) + timedelta(count) for count in range(10)]
    write("log.csv", "day,id,truth,prediction\n" + "".join(f"{day},{row}\n" for day in days for row in rows))
    config = write(
        "batch.toml", f'site = "site"\n[[job]]\nfiles = "log.csv"\nat_from = "day"\nname = """{HOSTILE}"""\n'
    )
    store.batch(config)
    store.accept(HOSTILE, note=HOSTILE)
    assert store.batch(config).passed

    with opened(browser, "site/default/runs.html", **PHONE) as page:
        page.get_by_role("searchbox").fill("2026-02")
        assert page.locator("tbody tr").count() == 5
        page.get_by_role("searchbox").fill("accepted")
        assert "2026-03-05" in page.inner_text("tbody")
    for name in ("index.html", "default/history.html"):
        with opened(browser, f"site/{name}", **PHONE) as page:
            assert (page.evaluate("window.ran"), page.locator("img").count()) == (None, 0)
            assert f"accepted as the new normal: {HOSTILE}" in page.inner_text("body")
            assert page.locator("#out-of-date").is_hidden()
            page.clock.set_fixed_time(datetime.now(UTC) + timedelta(days=3, hours=1))
            page.reload()
            assert "built 3 days ago" in page.get_by_role("alert").inner_text()


def test_only_the_site_s_own_pages_are_removed():
    pages = Pages(Path("site"))
    for name in ("old/history.html", "runs/1-aaaaaa.html", "runs/2-bbbbbb.html"):
        pages.write(name, lambda: "<!doctype html>\n<p>", inputs=1)
    write("site/runs/4-dddddd.html", "<title>someone's own</title>")
    write("site/runs/kept.html", Path("site/runs/1-aaaaaa.html").read_text())

    pages = Pages(Path("site"))
    pages.write("runs/2-bbbbbb.html", lambda: 1 / 0, inputs=1)
    pages.remove_the_rest()
    assert sorted(path.name for path in Path("site").rglob("*")) == [
        "2-bbbbbb.html",
        "4-dddddd.html",
        "kept.html",
        "runs",
    ]
