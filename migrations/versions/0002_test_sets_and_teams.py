"""Test sets, clusters, measures, monitoring and teams. `evalstore/db/tables.py` says what each table's rows mean."""

from alembic import op

revision = "0002"
down_revision = "0001"

COLUMNS = {
    "runs": [
        "uuid VARCHAR",
        "warning_codes VARCHAR[]",
        "superseded_at TIMESTAMP",
        "superseded_by VARCHAR",
        "truth_name VARCHAR",
        "truth_version INTEGER",
        "first_truth_version INTEGER",
        "pending BIGINT",
        "prediction_layout VARCHAR",
    ],
    "checks": ["truth_version INTEGER", "test_sets VARCHAR"],
    "batch_files": ["truth_digest VARCHAR", "stamp VARCHAR", "seen_at TIMESTAMP"],
    "spreads": ["units DOUBLE"],
    "label_examples": ["cluster VARCHAR", "measures DOUBLE[]"],
    "item_examples": ["cluster VARCHAR", "measures DOUBLE[]"],
}

TABLES = {
    "test_sets": "name VARCHAR, task VARCHAR, has_ids BOOLEAN",
    "truth_versions": """test_set VARCHAR, version INTEGER, uuid VARCHAR, created_at TIMESTAMP, note VARCHAR,
        settings VARCHAR, examples BIGINT, added BIGINT, changed BIGINT, retired BIGINT, changed_columns BIGINT,
        parents VARCHAR[]""",
    "truth_ids": "test_set VARCHAR, number BIGINT, example_id VARCHAR USING COMPRESSION fsst",
    "truth_values": "test_set VARCHAR, version INTEGER, number BIGINT, field VARCHAR, value VARCHAR",
    "predictions": """run_id INTEGER, number BIGINT, example_id VARCHAR, repeat VARCHAR, prediction VARCHAR,
        scores DOUBLE[], measures DOUBLE[], texts VARCHAR[]""",
    "merged_examples": """run_id INTEGER, position BIGINT, cell INTEGER, scores DOUBLE[], cluster VARCHAR,
        n BIGINT, w DOUBLE, w2 DOUBLE""",
    "joint_runs": """run_id INTEGER, other_id INTEGER, shared BIGINT, changed_truths BIGINT, unchanged BIGINT,
        clusters BIGINT, chance DOUBLE, scored BOOLEAN, clustered BOOLEAN""",
    "joint_cells": """run_id INTEGER, other_id INTEGER, truth0 INTEGER, prediction0 INTEGER, slices0 INTEGER[],
        scores0 DOUBLE[], truth1 INTEGER, prediction1 INTEGER, slices1 INTEGER[], scores1 DOUBLE[], cluster VARCHAR,
        n BIGINT, w DOUBLE, w2 DOUBLE""",
    "acceptances": "run_id INTEGER, accepted_at TIMESTAMP, note VARCHAR",
    "tag_changes": "run_id INTEGER, key VARCHAR, value VARCHAR, changed_at TIMESTAMP",
    "absent_runs": "id INTEGER, uuid VARCHAR, deleted BOOLEAN",
    "deleted_versions": "uuid VARCHAR",
    "batch_errors": """job VARCHAR, path VARCHAR, experiment VARCHAR, name VARCHAR, evaluated_at TIMESTAMP,
        message VARCHAR, noticed_at TIMESTAMP, resolved_at TIMESTAMP""",
    "max_ages": "experiment VARCHAR, name VARCHAR, seconds DOUBLE, wait_seconds DOUBLE, set_at TIMESTAMP",
    "shared_values": """run_id INTEGER, earlier_id INTEGER, test_sets VARCHAR, metric VARCHAR, shared BIGINT,
        changed_truths BIGINT, earlier_value DOUBLE, value DOUBLE""",
}

# A run's UUID follows from what the store already holds, so that every copy of a store gives it the same one.
FILL_RUNS = """
    UPDATE runs SET
        pending = 0,
        uuid = CAST(CAST(md5(concat_ws('/', (SELECT value FROM evalstore_info WHERE key = 'store_id'), run_id,
            epoch_us(ingested_at))) AS UUID) AS VARCHAR),
        warning_codes = list_resize(CAST([] AS VARCHAR[]), len(warnings), 'uncoded')
"""

# +1 and 1 are now one label, and runs match their classes by key. A run that holds both was scored with them apart,
# which no change of key can mend, so it is told to its readers.
UNSIGNED = r"regexp_replace(key, '^\+(0|[1-9][0-9]{0,17})(\.0+)?$', '\1')"
BOTH_SPELLINGS = f"SELECT run_id FROM classes GROUP BY run_id HAVING count(DISTINCT {UNSIGNED}) < count(DISTINCT key)"
DROP_SIGNS = f"UPDATE classes SET key = {UNSIGNED} WHERE key LIKE '+%' AND run_id NOT IN ({BOTH_SPELLINGS})"
WARN_OF_SIGNS = f"""
    UPDATE runs SET
        pending = 0,
        warnings = list_append(warnings, 'Labels such as +1 and 1 were scored as two classes. Ingest the file again.'),
        warning_codes = list_append(warning_codes, 'signed_labels')
    WHERE run_id IN ({BOTH_SPELLINGS})
"""


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for name, definition in TABLES.items():
        op.execute(f"CREATE TABLE {name} ({definition})")
    op.execute(FILL_RUNS)
    op.execute(WARN_OF_SIGNS)
    op.execute(DROP_SIGNS)
