import gc
import itertools
import os
import shutil
import tempfile
import uuid
from unittest import mock

import pytest
from hypothesis import HealthCheck, Phase, settings

from evalstore import Store
from evalstore.db.database import Database
from evalstore.db.info import write_info
from tests.helpers import need

# Each example ingests into a real store, so there are few. EVALSTORE_EXAMPLES=200 looks harder, and shrinks failures.
settings.register_profile(
    "seeded",
    max_examples=int(os.environ.get("EVALSTORE_EXAMPLES", "8")),
    derandomize=True,
    deadline=None,
    phases=list(Phase) if "EVALSTORE_EXAMPLES" in os.environ else [Phase.explicit, Phase.generate],
    database=None,
    suppress_health_check=list(HealthCheck),
)
settings.load_profile("seeded")

# Every write to a store waits for the disk, which is a quarter of the tests' time.
if "TMPDIR" not in os.environ and os.access("/dev/shm", os.W_OK) and shutil.disk_usage("/dev/shm").free > 4e9:
    os.environ["TMPDIR"] = tempfile.tempdir = "/dev/shm"


@pytest.fixture(scope="session")
def empty_store(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("empty") / "store.duckdb")
    store.delete(store.ingest(truth=["a"], prediction=["a"], name="first"))
    return store.path


@pytest.fixture(scope="session", autouse=True)
def new_stores_are_copies(tmp_path_factory):
    """Running the migrations takes longer than most tests do. Commands in other processes still run them."""
    template, migrate = tmp_path_factory.mktemp("template") / "store.duckdb", Database._create

    def create(database, session, file):
        if not template.exists():
            migrate(database, session, template)
        with database._transaction(session, shutil.copy(template, file)):
            write_info(session, "store_id", uuid.uuid4())

    with mock.patch.object(Database, "_create", create):
        yield


def pytest_collection_finish():
    """A tenth of the tests' time would go on searching the imported libraries for garbage."""
    gc.freeze()
    gc.set_threshold(50_000)


def pytest_collection_modifyitems(items):
    for item in items:
        parameters = getattr(item, "callspec", None) and item.callspec.params
        has_server = {"browser", "s3_endpoint"} & set(item.fixturenames) or (parameters or {}).get("remote") == "s3"
        if has_server or item.get_closest_marker("long"):
            item.add_marker(pytest.mark.slow)
        if "browser" in item.fixturenames:
            item.add_marker(pytest.mark.browser)


@pytest.fixture(autouse=True)
def own_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("EVALSTORE_STORE", raising=False)
    monkeypatch.setenv("COLUMNS", "80")


@pytest.fixture
def store(tmp_path):
    return Store(tmp_path / "evalstore.duckdb")


@pytest.fixture
def scored(empty_store, tmp_path):
    """Ingest into a new store, and give back the run's metrics. `show` holds the options of `metrics`."""
    numbers = itertools.count()

    def score(*source, show=None, **options):
        store = Store(shutil.copy(empty_store, tmp_path / f"scored{next(numbers)}.duckdb"))
        return store.metrics(store.ingest(*source, name="run", **options), **(show or {}))

    return score


@pytest.fixture(scope="session")
def browser():
    firefox = os.environ.get("FIREFOX")
    path = (
        firefox
        or os.environ.get("CHROMIUM")
        or next(filter(None, map(shutil.which, ("chromium", "chromium-browser", "google-chrome"))), None)
    )
    need(path, "Chromium is not on PATH; install it or set CHROMIUM")
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        if firefox:
            yield playwright.firefox.launch(channel="moz-firefox", executable_path=path)
        else:
            yield playwright.chromium.launch(executable_path=path, args=["--disable-background-networking"])


@pytest.fixture
def new_store(empty_store, tmp_path):
    numbers = itertools.count()
    return lambda: Store(shutil.copy(empty_store, tmp_path / f"store{next(numbers)}.duckdb"))
