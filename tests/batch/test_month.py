"""A simulated month with labels three days late, as a browser and an alert channel see it each morning."""

import numpy as np
import pytest

from tests.batch.nights import Clock, inbox
from tests.helpers import write
from tests.reports.test_pages import opened

CONFIG = """site = "site"
site_url = "https://example.com/evals"
notify = ["{url}"]
[[job]]
experiment = "payments"
files = "in/{{name}}/{{date}}.csv"
truth_file = "labels/{{date}}.csv"
test_set = "live"
partial = true
slice = ["region"]
[job.check]
baseline = "last-pass"
min = {{ accuracy = 0.5 }}
max_age = "29h"
"""
SIZE = 600


def night(day):
    """Predictions and labels. From the 15th the model is worse but flags as often, and on the 22nd it flags none."""
    rng = np.random.default_rng(day)
    is_fraud, is_missed = rng.random(SIZE) < 0.2, rng.random(SIZE) < (0.1 if day < 15 else 0.4)
    is_flagged = np.where(is_fraud, ~is_missed, is_missed & (rng.random(SIZE) < 0.25)) & (day != 22)
    words = np.array(["fine", "fraud"])
    rows = zip(words[is_flagged * 1], rng.choice(["north", "south"], SIZE), strict=True)
    return (
        "id,prediction,region\n" + "".join(f"{day}-{n},{guess},{region}\n" for n, (guess, region) in enumerate(rows)),
        "id,truth\n" + "".join(f"{day}-{n},{label}\n" for n, label in enumerate(words[is_fraud * 1])),
    )


def morning(day):
    """The headline, the facts under it, and the title of the alert that is due. The 9th and 10th have no run."""
    known = {12: 8, 13: 8}.get(day, day - 3)
    if day <= 3:
        return "prod awaiting truth", {"Waiting for labels": f"{day} run"}, None
    for days, reason, since in (
        ((9,), "overdue", 9),
        ((10,), "unreadable", 9),
        ((18, 19), "regression", 15),
        ((22,), "drift", 22),
        ((25,), "regression", 22),
    ):
        if day in days:
            facts = {"Failing since": f"{since} March 2026", "Newest known score": f"{known} March 2026"}
            alert = f"payments/prod is failing ({reason}) since {since} March 2026"
            return f"prod is failing {reason}", facts, alert if day in (9, 18, 22, 25) else None
    since = 1 if day < 9 else 11 if day < 18 else 15 if day < 22 else 23
    facts = {"Healthy since": f"{since} March 2026", "Healthy as of": f"{known} March 2026"}
    facts["Waiting for labels"] = {11: "1 run 600 examples", 12: "2 runs 1,200"}.get(day, "3 runs 1,800 examples")
    alert = "payments/prod has recovered" if day in (11, 20, 23, 26) else None
    return f"prod is healthy as of {known} March 2026 awaiting truth", facts, alert


def facts_of(page):
    terms, values = (page.locator(f"dl.facts {tag}").all_inner_texts() for tag in ("dt", "dd"))
    return {term: " ".join(value.split()) for term, value in zip(terms, values, strict=True)}


@pytest.mark.long
def test_each_morning_s_headline_dates_and_alerts(browser, store, monkeypatch):
    clock = Clock(monkeypatch)
    with inbox() as server:
        config = write("nightly.toml", CONFIG.format(url=server.url))
        for day in range(1, 28):
            clock.day, server.messages = day, []
            if day != 9:
                write(f"in/prod/2026-03-{day:02}.csv", 'id,prediction,region\n1,"fine' if day == 10 else night(day)[0])
            if day > 3 and day - 3 not in (9, 10):
                write(f"labels/2026-03-{day - 3:02}.csv", night(day - 3)[1])
            if day == 20:
                store.accept("prod@2026-03-15", note="the new rules cost some recall")
            assert bool(store.batch(config).errors) == (day == 10)
            headline, facts, alert = morning(day)
            with opened(browser, "site/index.html") as page:
                shown = {term: facts_of(page).get(term, "")[: len(start)] for term, start in facts.items()}
                assert (day, page.inner_text("h1"), shown) == (day, headline, facts)
            assert [message["title"] for message in server.messages] == [alert] * bool(alert)
            assert all(
                it["message"].endswith("https://example.com/evals/payments/history.html") for it in server.messages
            )

    phone = {"viewport": {"width": 360, "height": 740}, "has_touch": True}
    with opened(browser, "site/payments/history.html", **phone) as page:
        text = " ".join(page.inner_text("body").split())
        assert "9 March 2026 outage" in text
        assert "15 March 2026 @13 ✓ accepted" in text
        assert "How far to trust the estimates" in text
        page.locator("svg.trend").tap(position={"x": 5, "y": 60})
        page.get_by_label("Later run").tap()
        assert page.inner_text(".nights output a").startswith("2 March 2026")
        assert page.get_attribute(".nights output a", "href").startswith("../runs/2-")
    with opened(browser, "site/payments/runs.html", **phone) as page:
        page.get_by_placeholder("Filter").fill("22 March")
        (row,) = page.locator("tbody tr:visible").all()
        verdict = row.locator(".fail").bounding_box()
        assert verdict["x"] + verdict["width"] <= 360
