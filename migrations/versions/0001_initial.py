"""The first store format. `evalstore/db/tables.py` says what each table's rows mean."""

from alembic import op

revision = "0001"
down_revision = None

SUMS = "n BIGINT, w DOUBLE, w2 DOUBLE"
COUNTS = "tp DOUBLE, fp DOUBLE, fn DOUBLE, tn DOUBLE"
# Ids are all distinct, and trying a dictionary on them would take longer than the rest of a load.
EXAMPLE = "run_id INTEGER, position BIGINT, example_id VARCHAR USING COMPRESSION fsst"
EXTRAS = "weight DOUBLE, copies BIGINT, kept VARCHAR[], scores DOUBLE[]"

TABLES = {
    "evalstore_info": "key VARCHAR, value VARCHAR",
    "runs": """run_id INTEGER, name VARCHAR, experiment VARCHAR, task VARCHAR, evaluated_at TIMESTAMP,
        ingested_at TIMESTAMP, examples BIGINT, unanswered BIGINT, positive VARCHAR, source VARCHAR,
        truth_source VARCHAR, digest VARCHAR, signature VARCHAR, test_set VARCHAR, git_commit VARCHAR,
        features VARCHAR[], warnings VARCHAR[], tags VARCHAR, options VARCHAR, layout VARCHAR""",
    "classes": "run_id INTEGER, code INTEGER, label VARCHAR, key VARCHAR, declared BOOLEAN, positive BOOLEAN",
    "slices": f"run_id INTEGER, slice_id INTEGER, name VARCHAR, value VARCHAR, counted BOOLEAN, {SUMS}",
    "label_cells": "run_id INTEGER, cell INTEGER, truth INTEGER, prediction INTEGER, slices INTEGER[]",
    "plain_examples": f"{EXAMPLE}, cell INTEGER",
    "label_examples": f"{EXAMPLE}, cell INTEGER, {EXTRAS}",
    "item_examples": f"""{EXAMPLE}, {EXTRAS}, slices INTEGER[], truth VARCHAR, prediction VARCHAR, detail VARCHAR,
        hits INTEGER[], extras INTEGER[], misses INTEGER[], tokens INTEGER, tokens_right INTEGER,
        ranks INTEGER[], gains DOUBLE[], ideal DOUBLE[]""",
    "confusion": f"run_id INTEGER, slice_id INTEGER, truth INTEGER, prediction INTEGER, {SUMS}",
    "class_counts": f"""run_id INTEGER, slice_id INTEGER, code INTEGER, {COUNTS},
        tp2 DOUBLE, fp2 DOUBLE, fn2 DOUBLE, tn2 DOUBLE""",
    "example_counts": f"run_id INTEGER, slice_id INTEGER, {COUNTS}, {SUMS}",
    "stored_values": "run_id INTEGER, slice_id INTEGER, metric VARCHAR, code INTEGER, value DOUBLE",
    "spreads": "run_id INTEGER, metric VARCHAR, code INTEGER, mean DOUBLE, deviation DOUBLE",
    "checks": """check_id INTEGER, run_id INTEGER, baseline_id INTEGER, checked_at TIMESTAMP, passed BOOLEAN,
        settings VARCHAR, rules VARCHAR""",
    "batch_files": "job VARCHAR, path VARCHAR, digest VARCHAR, ingested_as INTEGER",
}


def upgrade() -> None:
    for name, columns in TABLES.items():
        op.execute(f"CREATE TABLE {name} ({columns})")
