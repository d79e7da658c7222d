"""The SQL views, which other programs read by column name or by place."""

import hashlib

from evalstore.metrics.queries import views


def test_the_first_release_s_columns_keep_their_places():
    columns = list(views()["run_metrics"].selected_columns.keys())[:117]
    assert (columns[6], columns[-1]) == ("accuracy", "samples_markedness")
    assert hashlib.sha256(" ".join(columns).encode()).hexdigest()[:16] == "c49ceed0bd824e5a"
