"""A printed number must not say something else than its value does."""

import re

import pytest

from evalstore.text.wording import number, threshold
from tests.helpers import cli


@pytest.mark.parametrize(
    ("value", "text"),
    [(0.00004, "0.000040"), (0.0012, "0.0012"), (0.012, "0.012"), (0.99996, "0.99996"), (0, "0.000"), (1, "1.000")],
)
def test_a_rate_keeps_the_digits_that_tell_it_from_0_and_1(value, text):
    assert number(value, 3) == text


@pytest.mark.parametrize(
    ("value", "text"), [(0.9999997, "0.9999997"), (0.5, "0.5"), (0.12345678, "0.123456"), (1.0, "1"), (-2.5, "-2.5")]
)
def test_a_threshold_is_never_rounded_past_its_score(value, text):
    assert threshold(value) == text


def test_a_value_prints_inside_its_interval(store):
    store.ingest(name="r", truth=list("aabb"), prediction=list("abba"), count=[9970, 30, 99_990, 4])
    found = re.findall(
        r"([\d.]+) \[([\d.]+), ([\d.]+)\]", cli("metrics", "r", "--intervals", env={"COLUMNS": "200"}).stdout
    )
    assert found and all(float(low) <= float(value) <= float(high) for value, low, high in found)


def test_a_report_says_which_run_lacks_some_of_its_costs(store):
    for name, costs in (("whole", [1, 3]), ("gaps", [1, None])):
        store.ingest(name=name, truth=list("ab"), prediction=list("ab"), measure={"cost": costs})
    assert [note[:5] for note in store.report(output="r.html").notes if note.code == "missing_measure"] == ["gaps:"]
