import shutil

import numpy as np
import pytest

from evalstore import Store
from evalstore.demo.pictures import write_pictures
from tests.app.helpers import ANIMALS, Client, truth_and_scores
from tests.helpers import noisy
from tests.reports.test_pages import HOSTILE


@pytest.fixture(scope="session")
def filled(tmp_path_factory):
    """`pets` has 120 labels, of which p0, p1 and p2 are wrong, and 30 more that are pending in `tomorrow`."""
    folder = tmp_path_factory.mktemp("app")
    store, (real, scores) = Store(folder / "evalstore.duckdb"), truth_and_scores()
    write_pictures(folder / "pictures")
    ids, given = [f"p{n}" for n in range(150)], [ANIMALS[(n + 1) % 3] if n < 3 else real[n] for n in range(120)]
    kept = {"text": [f"note {n} {HOSTILE * (n == 5)}" for n in range(150)], "image": ["0000.png"] * 150}
    slices = {"home": ["flat", HOSTILE] * 60}
    store.truth("pets", id=ids[:120], truth=given, slice=slices, keep={key: it[:120] for key, it in kept.items()})
    on = {"test_set": "pets", "experiment": "pets"}
    store.ingest(id=ids[:120], score={c: s[:120] for c, s in scores.items()}, name="good", tag={"lr": "0.01"}, **on)
    store.ingest(id=ids[:120], prediction=noisy(real[:120], 0.7, 0), name="poor", tag={"lr": "1e-1"}, **on)
    late = {"id": ids[120:], "prediction": real[120:], "keep": {"text": kept["text"][120:]}}
    store.ingest(**late, name="tomorrow", partial=True, **on)

    truth, rng = np.array(["spam", "ham"] * 100), np.random.default_rng(0)
    for day, skill in enumerate((0.35, 0.35, 0.05), 1):
        score = (0.5 + np.where(truth == "spam", skill, -skill) + rng.normal(0, 0.2, 200)).clip(0, 1).round(3)
        night = store.ingest(
            truth=truth, score=score, positive="spam", name="prod", experiment="mail", at=f"2026-03-0{day}"
        )
    store.check(night, baseline="prod~1")
    store.overview()
    return folder


@pytest.fixture(scope="session")
def shared(filled):
    """For tests that change nothing."""
    with Store(filled / "evalstore.duckdb").serve(port=0, no_open=True, media=filled / "pictures") as serving:
        yield Client(serving.url)


@pytest.fixture
def pets(filled, store):
    shutil.copy(filled / "evalstore.duckdb", store.path)
    return store


@pytest.fixture
def serve(store):
    started = []

    def start(**options):
        started.append(store.serve(port=0, no_open=True, **options))
        return Client(started[-1].url)

    yield start
    for serving in started:
        serving.stop()
