import pandas as pd


def test_a_tagger_s_own_sentences_are_searched_by_length(store):
    sizes = [2 + number % 30 for number in range(150)]
    frame = pd.DataFrame(
        {
            "tokens": [[f"{number:03}", *["word"] * (size - 1)] for number, size in enumerate(sizes)],
            "truth": [["B-X", *["O"] * (size - 1)] for size in sizes],
            "prediction": [["B-X" if size < 24 else "B-Y", *["O"] * (size - 1)] for size in sizes],
        }
    )
    store.ingest(frame, task="spans", name="tagger")
    finding = store.slices("tagger", discover=True, resamples=100).slices[0]
    assert list(finding.where) == ["length(text)"] and finding.value < 0.2
    assert store.examples("tagger", where=finding.where).total == finding.examples


def test_times_are_searched_by_ranges_of_days(store):
    times = pd.date_range("2026-01-01", periods=720, freq="3h")
    late = times >= "2026-03-10"
    store.ingest(truth=["a"] * 720, prediction=["ab"[it] for it in late.tolist()], keep={"at": times}, name="x")
    finding = store.slices("x", discover=True, metric="accuracy", resamples=100).slices[0]
    first, last = finding.where["at"].split(" to ")
    assert "2026-03-05" <= first <= "2026-03-15" and last == "2026-03-31"
    assert store.examples("x", where=finding.where).total == finding.examples
    assert store.examples("x", where="at=2026-01-02").total == 8
