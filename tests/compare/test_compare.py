import numpy as np
import pandas as pd
import pytest
from scipy import stats

from tests.helpers import close, noisy, pairs, refused

SIZE = 1500
TRUTH = np.random.default_rng(0).choice(4, SIZE, p=[0.5, 0.25, 0.15, 0.1])
FIRST = noisy(TRUTH, 0.75, 1)
SECOND = np.where(np.arange(SIZE) % 3, FIRST, noisy(TRUTH, 0.9, 2))
WEIGHTS = np.random.default_rng(3).lognormal(0, 0.7, SIZE)


def macro_f1(prediction, rows, weights):
    matrix = np.bincount(TRUTH[rows] * 4 + prediction[rows], weights[rows], 16).reshape(4, 4)
    return np.mean(2 * matrix.diagonal() / (matrix.sum(axis=0) + matrix.sum(axis=1)))


def row_bootstrap(statistic):
    rows = (np.arange(SIZE),)
    found = stats.bootstrap(
        rows, statistic, n_resamples=4000, vectorized=False, method="basic", rng=np.random.default_rng(0)
    )
    return pytest.approx(tuple(found.confidence_interval), abs=0.2 * found.standard_error)


@pytest.mark.slow
@pytest.mark.parametrize("weights", [None, WEIGHTS], ids=["plain", "weighted"])
def test_intervals_agree_with_scipy_s_paired_row_bootstrap(store, weights):
    runs = [store.ingest(truth=TRUTH, prediction=p, weight=weights, name=n) for n, p in (("a", FIRST), ("b", SECOND))]
    weights = np.ones(SIZE) if weights is None else weights
    (found,) = store.compare(*runs).comparisons
    assert (found.low, found.high) == row_bootstrap(
        lambda rows: macro_f1(SECOND, rows, weights) - macro_f1(FIRST, rows, weights)
    )
    assert store.metrics("a", intervals=True).intervals.macro_f1 == row_bootstrap(
        lambda rows: macro_f1(FIRST, rows, weights)
    )


@pytest.mark.slow
def test_the_same_data_gives_the_same_answer_in_any_row_order(store):
    frame = pd.DataFrame({"id": np.arange(SIZE), "truth": TRUTH, "w": WEIGHTS, "part": np.arange(SIZE) % 2})
    for seed in (1, 2):
        for name, prediction in (("a", FIRST), ("b", SECOND)):
            shuffled = frame.assign(pred=prediction).sample(frac=1, random_state=seed + ord(name))
            store.ingest(shuffled, name=f"{name}{seed}", weight="w", slice="part")
    one, two = (store.compare(f"a{seed}", f"b{seed}").comparisons[0] for seed in (1, 2))
    assert (one.low, one.p_value, one.slices[0].low) == pytest.approx(
        (two.low, two.p_value, two.slices[0].low), rel=1e-9
    )
    mirrored = store.compare("b1", "a2").comparisons[0]
    assert (-mirrored.high, mirrored.p_value) == pytest.approx((one.low, one.p_value), rel=1e-9)
    assert store.compare("a1", "b1", seed=1).comparisons[0].low != one.low


def test_proportions_get_wilson_s_interval_at_their_effective_size(scored):
    perfect = scored(**pairs("aa " * 10), show={"intervals": True})
    assert (perfect.intervals.accuracy, perfect.classes[0].thin) == (close((0.7224672001371106, 1)), True)
    assert perfect.intervals.macro_f1[0] < 0.8
    weighted = scored(**pairs("aa ab"), weight=[500, 500], show={"intervals": True}).intervals.accuracy
    counted = scored(**pairs("aa ab"), count=[500, 500], show={"intervals": True}).intervals.accuracy
    for found, size in ((weighted, 2), (counted, 1000)):
        assert found == close(tuple(stats.binomtest(size // 2, size).proportion_ci(method="wilson")))


@pytest.mark.slow
def test_accuracy_gets_mcnemar_s_test_and_the_verdict_follows_the_correction(store):
    texts = {"base": "ab " * 12 + "aa aa", "up": "aa " * 10 + "ab ab ab aa", "same": "ab " * 12 + "aa aa"}
    for name, text in (texts | {"slight": "aa " * 6 + "ab " * 6 + "aa aa"}).items():
        store.ingest(name=name, keep={"text": [f"t{n}" for n in range(15)]}, **pairs(text + " bb"))
    result = store.compare("base", "up", "slight", "same", metric="accuracy", export="changed.csv")
    up, slight, same = result.comparisons
    assert (up.fixed, up.broken, up.test, up.verdict) == (10, 1, "exact McNemar", "better")
    assert (up.p_value, up.p_adjusted, slight.p_value) == close((24 / 2**11, 72 / 2**11, 2 / 2**6))
    assert (slight.verdict, slight.detectable > slight.delta) == ("inconclusive", True)
    assert (same.delta, same.p_value, result.always_wrong) == (0, 1, 2)
    assert (up.classes[0].label, up.confusions[0].delta, up.examples[0].kept.text) == ("a", -9, "t12")
    assert pd.read_csv("changed.csv").change.value_counts().to_dict() == {"fixed": 16, "always wrong": 2, "broken": 1}
    assert store.compare("base", "up", metric="fnr[a]").comparisons[0].verdict == "better"


def test_other_examples_or_truths_are_tested_unpaired(store):
    store.ingest(name="a", id=[1, 2, 3, 4], **pairs("aa ab bb bb"))
    store.ingest(name="b", id=[2, 3, 4, 5], **pairs("aa aa bb bb"))
    result = store.compare("a", "b", metric="accuracy")
    (found,) = result.comparisons
    assert (found.paired, found.shared, found.changed_truths, found.fixed, found.test) == (
        False,
        3,
        1,
        None,
        "Fisher's exact",
    )
    assert "3 are shared" in result.notes[0]
    assert "different test sets" in store.report().cautions[0]
    store.ingest(name="c", truth=[["a"]], prediction=[["a"]], task="multi-label")
    with refused("multi-label"):
        store.compare("a", "c")


def test_roc_auc_gets_delong_s_test(store):
    rng = np.random.default_rng(4)
    truth = rng.random(200) < 0.4
    scores = [np.round(rng.normal(truth * strength), 1) for strength in (0.8, 1.3)]
    runs = [store.ingest(truth=truth, score=score, threshold=0, name=f"r{n}") for n, score in enumerate(scores)]
    wins = [(np.sign(score[truth, None] - score[~truth]) + 1) / 2 for score in scores]
    gain = wins[1] - wins[0]
    error = np.sqrt(sum(gain.mean(axis=axis).var(ddof=1) / gain.shape[1 - axis] for axis in (0, 1)))
    (found,) = store.compare(*runs, metric="roc_auc").comparisons
    assert (found.test, found.delta, found.standard_error) == ("DeLong", close(gain.mean()), close(error))
    assert found.p_value == close(2 * stats.norm.sf(abs(gain.mean()) / error))


@pytest.mark.slow
def test_a_lower_loss_is_better_and_its_interval_agrees_with_scipy_s(store):
    rng, truth = np.random.default_rng(5), TRUTH == 0
    scores = [1 / (1 + np.exp(-rng.normal((truth - 0.5) * strength))) for strength in (1, 1.5)]
    runs = [store.ingest(truth=truth, score=score, name=f"r{n}") for n, score in enumerate(scores)]
    (found,) = store.compare(*runs, metric="brier").comparisons
    gain = (scores[1] - truth) ** 2 - (scores[0] - truth) ** 2
    assert (found.verdict, (found.low, found.high)) == ("better", row_bootstrap(lambda rows: gain[rows].mean()))
    assert [run.name for run in store.runs(sort="log_loss")] == ["r1", "r0"]
    assert not store.check("r0", baseline="r1", metric="log_loss")


def test_a_slice_that_broke_is_found_even_if_only_one_run_has_slices(store):
    region = np.array(["north", "south", ""])[np.arange(SIZE) % 3]
    region[:5] = "tiny"
    store.ingest(truth=TRUTH, prediction=FIRST, slice={"region": region}, name="a")
    store.ingest(truth=TRUTH, prediction=np.where(region == "south", noisy(TRUTH, 0.5, 6), FIRST), name="b")
    found = {part.value: (part.verdict, part.small) for part in store.compare("a", "b").comparisons[0].slices}
    quiet = ("inconclusive", False)
    assert found == {"north": quiet, "south": ("worse", False), "tiny": ("inconclusive", True), "": quiet}


@pytest.mark.long
@pytest.mark.parametrize("metric", ["f1", "mcc", "macro_f1", "balanced_accuracy", "roc_auc", "average_precision"])
@pytest.mark.parametrize("extra", [0, 1], ids=["paired", "unpaired"])
def test_a_gap_that_rests_on_two_examples_is_not_real(store, metric, extra):
    noise = np.random.default_rng(0).uniform(0.1, 0.4, (2, 1001))
    noise[0, :5], noise[1, 5:10] = 0.6, 0.6
    found = store.ingest(truth=[1, 1] + [0] * 1000, score=[0.9, 0.9, *noise[0, :1000]], name="found")
    lost = store.ingest(truth=[1, 1] + [0] * (1000 + extra), score=[0, 0, *noise[1, : 1000 + extra]], name="lost")
    (result,) = store.compare(found, lost, metric=metric, resamples=500).comparisons
    assert (result.paired, result.delta < -0.1, result.p_value > 0.05) == (not extra, True, True)


@pytest.mark.parametrize("metric", ["macro_f1", "balanced_accuracy"])
@pytest.mark.parametrize("extra", [0, 1], ids=["paired", "unpaired"])
def test_a_class_of_one_does_not_hide_what_the_large_classes_show(store, metric, extra):
    truth = np.array([3, *[0, 1, 2] * 500, *[0] * extra])
    broken = np.where((np.arange(len(truth)) % 5 < 2) | (truth == 3), (truth + 1) % 3, truth)
    store.ingest(truth=truth[:1501], prediction=truth[:1501], name="good")
    store.ingest(truth=truth, prediction=broken, name="bad")
    (found,) = store.compare("good", "bad", metric=metric).comparisons
    assert (found.verdict, found.p_value < 1e-6, found.high < -0.3) == ("worse", True, True)


@pytest.mark.parametrize("metric", ["f1", "precision"])
@pytest.mark.parametrize("extra", [0, 1], ids=["paired", "unpaired"])
def test_a_flood_of_false_positives_is_real_however_few_the_positives(store, metric, extra):
    truth = [1] * 5 + [0] * 2000
    store.ingest(truth=truth, prediction=truth, name="good")
    store.ingest(truth=truth + [0] * extra, prediction=[1] * (2005 + extra), name="flood")
    (found,) = store.compare("good", "flood", metric=metric).comparisons
    assert (found.verdict, found.p_value < 0.005) == ("worse", True)
    assert {item.label: item.verdict for item in found.classes} == {
        "0": "worse" if metric == "f1" else "inconclusive",
        "1": "worse",
    }


def test_a_precision_over_two_predictions_is_not_told_from_one_over_many(store):
    truth = [1] * 600 + [0] * 400
    store.ingest(truth=truth, prediction=[1, 1] + [0] * 998, name="timid")
    store.ingest(truth=truth, prediction=[1] * 1000, name="bold")
    assert store.compare("timid", "bold", metric="precision").comparisons[0].p_value > 0.2


def test_the_gap_that_could_be_shown_takes_enough_changed_examples(store):
    truth = ["a", "b"] * 50
    store.ingest(truth=truth, prediction=truth, name="flawless")
    store.ingest(truth=truth, prediction=["b", *truth[1:]], name="one slip")
    (found,) = store.compare("flawless", "one slip", metric="accuracy").comparisons
    # It takes six changes one way, which come four times in five where 7.85 are expected.
    assert found.detectable == pytest.approx(0.0785, abs=1e-4)
    (again,) = store.compare("flawless", "one slip", metric="accuracy", detect=found.detectable * 1.0001).comparisons
    assert again.examples_needed == 100


def test_the_share_of_the_largest_class_has_wilsons_interval(scored):
    found = scored(truth=list("abcd") * 25, prediction=list("abcd") * 25, show={"intervals": True})
    assert found.intervals["majority_accuracy"] == pytest.approx((0.1755, 0.3430), abs=1e-4)
