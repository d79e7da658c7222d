"""Cost and latency: a measure's mean, total and percentiles are metrics wherever one is named."""

import numpy as np
import pytest

from evalstore import Store
from evalstore.text.wording import number
from tests.helpers import cli, close, noisy, refused, write

pytestmark = pytest.mark.xdist_group("measures")

SIZE = 400
NAMES = ["mean", "total", "p50", "p95"]


def expected(values):
    return dict(
        zip(NAMES, map(float, [np.mean(values), np.sum(values), *np.percentile(values, [50, 95])]), strict=True)
    )


@pytest.fixture(scope="module")
def tables():
    rng = np.random.default_rng(0)
    truth, latency = rng.choice(["a", "b"], SIZE), rng.lognormal(5, 0.5, SIZE)
    shared = {"id": np.arange(SIZE), "truth": truth, "half": np.arange(SIZE) % 2}
    return {
        name: shared
        | {"prediction": noisy(truth, 0.8, seed), "latency": latency * slower * rng.lognormal(0, 0.1, SIZE)}
        for seed, (name, slower) in enumerate({"quick": 1, "alike": 1, "slow": 1.5}.items())
    }


@pytest.fixture(scope="module")
def timed(tmp_path_factory, tables):
    store = Store(tmp_path_factory.mktemp("measures") / "store.duckdb")
    for name, table in tables.items():
        store.ingest(table, name=name, measure="latency", slice="half")
    return store


def test_values_are_numpy_s_for_the_run_and_its_slices(timed, tables):
    latency, found = tables["quick"]["latency"], timed.metrics("quick", by="half")
    assert found.to_dict()["measures"] == {"latency": close(expected(latency))}
    for half, part in enumerate(found.slices):
        assert {name: part.metrics[f"{name}[latency]"] for name in NAMES} == close(expected(latency[half::2]))


@pytest.mark.parametrize("amounts", ["weight", "count"])
def test_whole_weights_are_repeats(scored, amounts):
    cost, times = [4.0, 0.5, 1.5, 9.0, 1.5], [2, 1, 3, 1, 0]
    table = {"truth": list("ababa"), "prediction": list("aabba"), "cost": cost, "times": times}
    found = scored(table, measure="cost", **{amounts: "times"})
    assert dict(found.measures.cost) == close(expected(np.repeat(cost, times)))


def test_weights_that_sum_to_one_leave_the_percentiles_alone(scored):
    cost = [4.0, 0.5, 1.5, 9.0]
    table = {"truth": list("abab"), "prediction": list("aabb"), "cost": cost, "share": [0.25] * 4}
    found = scored(table, measure="cost", weight="share").measures.cost
    assert [found.p50, found.p95] == close(np.percentile(cost, [50, 95]))


def test_examples_with_no_measure_are_left_out_and_counted(scored):
    found = scored(write("r.csv", "truth,prediction,cost,time\na,a,1,\nb,,,\nb,b,3,\n"), measure=["cost", "time"])
    assert dict(found.measures.cost) == close(expected([1, 3]))
    assert dict(found.measures.time) == dict.fromkeys(NAMES)
    assert [note.partition(".")[0] for note in found.notes if note.code == "missing_measure"] == [
        "There is no cost for 1 example",
        "There is no time for 3 examples",
    ]


def test_intervals_are_as_wide_as_a_plain_bootstrap_s(timed, tables):
    draws = np.random.default_rng(1).choice(tables["quick"]["latency"], (1000, SIZE))
    spreads = [draws.mean(axis=1), draws.sum(axis=1), *np.percentile(draws, [50, 95], axis=1)]
    found = timed.metrics("quick", intervals=True, resamples=500)
    for name, replicates in zip(NAMES, spreads, strict=True):
        low, high = found.intervals[f"{name}[latency]"]
        assert low < found.measures.latency[name] < high
        assert high - low == pytest.approx(2 * 1.96 * replicates.std(), rel=0.15)


@pytest.mark.parametrize("name", NAMES)
def test_a_slower_run_is_worse(timed, tables, name):
    alike, slow = timed.compare("quick", "alike", "slow", metric=f"{name}[latency]", resamples=300).comparisons
    assert (alike.verdict, slow.verdict) == ("inconclusive", "worse")
    assert slow.value == close(expected(tables["slow"]["latency"])[name])
    assert 0 < slow.low < slow.delta < slow.high


def test_runs_check_and_history_take_a_measure(timed, tables):
    assert timed.runs(sort="p95[Latency]")[-1].name == "slow"
    assert timed.check("quick", max={"mean[latency]": 200})
    assert not timed.check("slow", max={"mean[latency]": 200})
    (point,) = timed.history(name="slow", metric="p50[latency]").series[0].points
    assert point.low < point.value == close(np.median(tables["slow"]["latency"]))
    assert point.value < point.high


def test_a_measure_that_is_not_there_is_named(timed):
    with refused("no measure 'latncy'", "Did you mean 'latency'"):
        timed.runs(sort="mean[latncy]")
    with refused("as in p95[cost]"):
        timed.runs(sort="p95")


def test_a_name_with_quotes_and_a_tiny_cost_are_shown_as_they_are():
    write("r.csv", 'truth,prediction,"$ \'""%s]"\na,a,0.000031\nb,a,0.000033\n')
    assert cli("ingest", "r.csv", "--measure", "$ '\"%s]").exit_code == 0
    assert "$ '\"%s] 0.000032 0.000064" in " ".join(cli("metrics", "r").stdout.split())
    assert (number(12345.678), number(0.0123456)) == ("12,346", "0.0123")


def test_a_constant_measure_has_no_spread_and_a_thin_tail_is_named(scored):
    found = scored(truth=[0, 1] * 20, prediction=[1] * 40, measure={"cost": [3] * 40}, show={"intervals": True})
    assert found.intervals["mean[cost]"] == close((3, 3))
    assert [note for note in found.notes if note.code == "thin_tail"] == [
        "Under 10 examples lie beyond p95[cost], so an interval may be too narrow."
    ]


def test_a_total_is_not_set_against_a_smaller_run_s_without_a_word(store):
    for name, size in (("long", 40), ("short", 20)):
        store.ingest(truth=[0, 1] * size, prediction=[1] * 2 * size, measure={"cost": [1, 2] * size}, name=name)
    notes = store.compare("long", "short", metric="total[cost]", resamples=100).notes
    assert any(note.startswith("These runs have from 40 to 80 examples") for note in notes)
