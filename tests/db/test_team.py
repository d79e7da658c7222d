"""The store and the remote that release 0.2.0 wrote for a team."""

import pytest

from evalstore import Store
from tests.db import team
from tests.helpers import differences


@pytest.mark.slow
def test_its_store_opens_with_the_same_runs_rows_test_sets_checks_and_acceptance():
    assert differences(team.expected(), team.answers(team.thaw())) == []


@pytest.mark.slow
def test_its_remote_gives_a_new_store_the_same():
    team.thaw()
    (store := Store("new.duckdb")).pull("remote")
    assert differences(team.expected(), team.answers(store)) == []


@pytest.mark.slow
def test_its_runs_keep_their_numbers_when_they_are_scored_again():
    store = team.thaw()
    for name, example, label, other in (("tickets", "t0", "fraud", "login"), ("padded", "a", 0, 1)):
        for truth in (other, label):
            store.truth(name, id=[example], truth=[truth])
    assert differences(team.expected()["runs"], team.answers(store)["runs"]) == []


def test_its_batch_goes_on_where_it_left_off():
    result = team.thaw().batch("batch.toml")
    assert [file.action for file in result.files] == ["unchanged"] * 8
    assert result.series[0].status.reason == "awaiting_truth"
