import numpy as np
import pytest
from scipy import stats

from evalstore import Store
from evalstore.reports import latex
from tests.helpers import cli, close, refused, write

SIZE = 1000
TRUTH = np.arange(SIZE) % 2
# Each run makes the first so many mistakes.
SEEDS = {
    ("steady", "1"): [143, 144, 142],
    ("lucky", "1"): [109, 217, 215],
    ("weak", "2"): [215, 217, 213],
    ("lone", "2"): [150],
}
FOLDS = {"a": [20, 18, 22, 15, 19], "b": [17, 17, 18, 14, 15], "short": [21, 18, 25]}


def predictions(mistakes, size=SIZE):
    return {"truth": TRUTH[:size], "prediction": TRUTH[:size] ^ (np.arange(size) < mistakes)}


def codes(result):
    return [note.code for note in result.notes]


@pytest.fixture(scope="module")
def trained(tmp_path_factory):
    store = Store(tmp_path_factory.mktemp("groups") / "store.duckdb")
    for (name, rate), counts in SEEDS.items():
        for seed, mistakes in enumerate(counts):
            store.ingest(
                **predictions(mistakes), name=name, experiment="seeds", tag={"model": name, "lr": rate, "seed": seed}
            )
    for name, counts in FOLDS.items():
        for fold, mistakes in enumerate(counts):
            ids = np.arange(100) + 100 * fold
            store.ingest(**predictions(mistakes, 100), id=ids, name=name, experiment="cv", tag={"fold": fold})
    return store


@pytest.mark.long
def test_groups_are_ranked_by_their_mean_and_tested_against_the_best(trained):
    groups = trained.runs(experiment="seeds", group_by="model", sort="accuracy")
    steady, lone, lucky, weak = groups
    assert [group.value for group in groups] == ["steady", "lone", "lucky", "weak"]
    assert (steady.runs, steady.mean, steady.spread.accuracy, steady.against_leader) == (
        3,
        close(0.857),
        close(0.001),
        None,
    )
    assert [member.value for member in lucky.members] == close([0.891, 0.783, 0.785])
    # Seeds that agree leave the test set's own doubt.
    assert steady.high - steady.low == pytest.approx(2 * 1.96 * np.sqrt(0.857 * 0.143 / SIZE), rel=0.1)
    assert (lucky.against_leader.verdict, weak.against_leader.verdict) == ("inconclusive", "worse")
    assert (lone.low, lone.against_leader.p_value, codes(groups)) == (None, None, ["group_of_one"])
    assert "members" not in groups.columns()


@pytest.mark.slow
def test_seeds_get_welch_s_variance_and_the_test_set_s(trained):
    result = trained.compare("steady,1", "lucky, 1", group_by="model,lr", metric="accuracy", detect=0.01)
    (found,) = result.comparisons
    counts = [np.array(SEEDS[name, "1"]) for name in ("steady", "lucky")]
    gain = np.subtract(*((np.arange(SIZE) < it[:, None]).mean(axis=0) for it in counts))
    variance = sum((it / SIZE).var(ddof=1) / 3 for it in counts) + gain.var() / SIZE
    assert (found.group, found.delta, found.pairing) == ("lucky,1", close(gain.mean()), "full")
    assert found.standard_error == pytest.approx(np.sqrt(variance), rel=0.01)
    assert found.p_value == pytest.approx(stats.ttest_ind(*counts, equal_var=False).pvalue, abs=0.02)
    assert (found.examples_needed, codes(result)) == (None, ["no_size_would_do"])
    (back,) = trained.compare("lucky", "steady", group_by="model", metric="accuracy").comparisons
    assert (-back.high, back.p_value) == close((found.low, found.p_value))


@pytest.mark.long
def test_folds_get_the_corrected_t_test_on_those_that_both_groups_have(trained):
    result = trained.compare("a", "b", "short", group_by="name", fold="fold", metric="accuracy", all_pairs=True)
    for found, name in zip(result.comparisons, ("b", "short"), strict=True):
        gaps = np.subtract(FOLDS["a"][: len(FOLDS[name])], FOLDS[name]) / 100
        t = gaps.mean() / np.sqrt(gaps.var(ddof=1) * (1 / len(gaps) + 100 / 400))
        assert (found.delta, found.p_value) == close((gaps.mean(), 2 * stats.t.sf(abs(t), len(gaps) - 1)))
    assert [found.pairing for found in result.comparisons] == ["full", "shared"]
    assert [(pair.baseline, pair.run) for pair in result.pairs] == [("a", "b"), ("a", "short"), ("b", "short")]
    assert "'short' lacks '3' and '4'" in result.notes[0]


@pytest.mark.long
def test_folds_that_are_taken_for_seeds_and_names_that_hide_them_get_a_note(trained):
    assert "--fold fold" in cli("compare", "a", "b", "--group-by", "name", "--store", trained.path).stderr
    assert "--group-by name --fold fold" in " ".join(cli("compare", "a", "b", "--store", trained.path).stderr.split())
    assert codes(trained.compare("steady", "weak", resamples=100)).count("newest_of_several") == 2
    assert "newest_of_several" not in codes(trained.compare("steady~1", "steady", resamples=100))


def test_slips_are_refused(trained):
    with refused("'stedy'", "Did you mean 'steady'"):
        trained.compare("stedy", "weak", group_by="model")
    with refused("has the tag 'fold'"):
        trained.compare("steady", "weak", group_by="model", fold="fold")
    with refused("--group-by"):
        trained.runs(fold="fold")
    with refused("--export"):
        trained.compare("steady", "weak", group_by="model", export="changed.csv")


def test_a_run_that_was_ingested_again_counts_once(store):
    def ingest(file, mistakes, **options):
        write(file, "truth,prediction,part\n" + "a,b,x\n" * mistakes + "a,a,x\n" * (20 - mistakes))
        store.ingest(file, tag={"model": "m"} | options.pop("tag", {}), **options)

    ingest("one.csv", 9)
    ingest("one.csv", 1)
    ingest("two.csv", 2)
    ingest("two.csv", 2, slice="part", tag={"note": "sliced"})
    ingest("crashed.csv", 19, name="m", tag={"seed": 3})
    ingest("retrained.csv", 3, name="m", tag={"seed": 3})
    ingest("retrained.csv", 3, name="m", tag={"seed": 4})
    groups = store.runs(group_by="model", sort="accuracy")
    assert [member.value for member in groups[0].members] == close([0.95, 0.9, 0.85, 0.85])
    assert codes(groups) == ["ingested_again"]


def test_runs_are_sorted_on_the_truth_s_classes(store):
    store.ingest(truth=["a", "b"] * 50, prediction=["b", "a"] * 5 + ["a", "b"] * 45, name="weak")
    store.ingest(truth=["a", "b"] * 50, prediction=["oops", "b"] + ["a", "b"] * 49, name="stray")
    runs = store.runs(sort="macro_f1")
    assert (runs[0].name, runs[0].value, runs[0].metrics.macro_f1) == ("stray", close(197 / 198), close(197 / 297))
    assert codes(runs) == ["truth_classes_only"]


def scored_on(ids, wrong):
    return {"id": ids, "truth": TRUTH[ids], "prediction": TRUTH[ids] ^ np.isin(ids, wrong)}


@pytest.mark.slow
def test_seeds_on_partly_shared_test_sets_are_tested_on_what_they_share(store):
    # The last 100 examples are hard, and the worse model was scored without them.
    for seed in range(2):
        for name, size, mistakes in (("better", 500, 20), ("spared", 400, 70)):
            wrong = [*range(mistakes + seed), *range(400, 500)]
            store.ingest(**scored_on(np.arange(size), wrong), name=name, tag={"seed": seed})
    result = store.compare("better", "spared", group_by="name", metric="accuracy")
    (found,) = result.comparisons
    assert (found.pairing, found.verdict, codes(result)) == ("shared", "worse", ["shared_examples"])
    assert (found.delta, found.whole.delta) == close((-50 / 400, 120.5 / 500 - 70.5 / 400))
    groups = store.runs(group_by="name", sort="accuracy")
    assert (groups[1].value, groups[1].against_leader.verdict) == ("better", "better")
    for table in map(latex.render, (result, groups)):
        assert "Significantly better on what the two have in common: better." in table
        assert "significantly behind" not in table


@pytest.mark.slow
def test_a_repeated_cross_validation_is_corrected_for_its_overlap_however_it_is_tagged(store):
    rng, gaps = np.random.default_rng(0), []
    for repeat in range(2):
        for fold, ids in enumerate(np.split(rng.permutation(300), 3)):
            tags = {"seed": repeat, "fold": fold, "split": 3 * repeat + fold}
            store.ingest(**scored_on(ids, range(60)), name="a", tag=tags)
            store.ingest(**scored_on(ids, range(40, 80)), name="b", tag=tags)
            gaps.append(np.mean(ids < 60) - np.mean((ids >= 40) & (ids < 80)))
    error = np.sqrt(np.var(gaps, ddof=1) * (1 / 6 + 100 / 200))
    for tag in ("fold", "split"):
        result = store.compare("a", "b", group_by="name", fold=tag, metric="accuracy")
        (found,) = result.comparisons
        assert (found.standard_error, found.p_value) == close((error, 2 * stats.t.sf(np.mean(gaps) / error, 5)))
        assert (found.pairing, codes(result)) == ("full", ["repeated_folds"])


def test_a_name_that_holds_several_settings_is_not_taken_for_one_model(store):
    for job, (rate, seed) in enumerate([("1e-5", 0), ("1e-5", 1), ("0.00001", 0), ("0.00001", 1)]):
        store.ingest(**predictions(job, 20), name="m", tag={"lr": rate, "train_seed": seed, "job": job})
    store.ingest(**predictions(5, 20), name="other")
    assert "--group-by name,lr." in store.compare("m", "other", resamples=100).notes[0].with_flags
    assert codes(store.runs(group_by="name")) == ["group_of_one", "mixed_group"]
    assert codes(store.runs(group_by="name,lr")) == ["group_of_one", "tag_spelt_twice"]


@pytest.mark.slow
def test_seeds_of_a_fold_that_lost_a_few_examples_are_no_new_split(store):
    for fold, ids in enumerate(np.split(np.arange(200), 2)):
        store.ingest(**scored_on(ids, range(0, 200, 4)), name="a", tag={"fold": fold})
        for seed in range(2):
            store.ingest(**scored_on(ids[4 * seed :], range(0, 110, 2)), name="b", tag={"fold": fold, "seed": seed})
    result = store.compare("a", "b", group_by="name", fold="fold", metric="accuracy", detect=0.1)
    assert (result.comparisons[0].delta, codes(result)) == (
        close((48 - 51) / 192),
        ["shared_examples", "no_size_would_do"],
    )
    assert "192 examples" in result.notes[0]
