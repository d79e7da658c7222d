"""Labels' sources, estimates, drift, alerts and provenance. `evalstore/db/tables.py` says what the columns mean."""

from alembic import op

revision = "0003"
down_revision = "0002"

COLUMNS = {
    "label_examples": ["content VARCHAR"],
    "item_examples": ["content VARCHAR"],
    "runs": [
        "rater VARCHAR",
        "judge VARCHAR",
        "author VARCHAR",
        "pulled BOOLEAN DEFAULT false",
        "estimated BOOLEAN DEFAULT false",
        "needs_labels VARCHAR",
        "provenance VARCHAR",
    ],
    "classes": ["background BOOLEAN DEFAULT false"],
    "test_sets": ["purged VARCHAR[]"],
    "truth_versions": [
        *("given_name VARCHAR", "root VARCHAR", "replaces VARCHAR[]", "source VARCHAR", "label_map VARCHAR"),
        *("awaited VARCHAR[]", "raters VARCHAR[]", "labelled BIGINT DEFAULT 0"),
    ],
    # At one depth, the latest value holds, as it did for all that were stored so far.
    "truth_values": ["source VARCHAR", "depth INTEGER DEFAULT 0"],
    "deleted_versions": ["test_set VARCHAR"],
    "batch_files": ["batch VARCHAR"],
    "acceptances": ["of_drift BOOLEAN DEFAULT false"],
    "max_ages": ["retired BOOLEAN DEFAULT false"],
}
SERIES = "experiment VARCHAR NOT NULL, name VARCHAR NOT NULL"
TABLES = {
    "unknown_values": "run_id INTEGER NOT NULL, slice_id INTEGER NOT NULL, metrics VARCHAR[]",
    "profiles": "run_id INTEGER NOT NULL, profile VARCHAR",
    "outages": f"{SERIES}, reason VARCHAR, since TIMESTAMP, back_at TIMESTAMP, noticed_at TIMESTAMP",
    "alerts": f"{SERIES}, channel VARCHAR, health VARCHAR, reason VARCHAR, since TIMESTAMP, sent_at TIMESTAMP, "
    "delivered BOOLEAN",
}
# Caches that were filled by rules that have since been corrected.
STALE = ["shared_values", "spreads"]
UPDATED_BY_0002 = ["runs", "classes"]


def upgrade() -> None:
    # DuckDB 1.5 can't alter a table that the transaction has changed. It can make it anew.
    for table in UPDATED_BY_0002:
        made = f"SELECT sql FROM duckdb_tables() WHERE table_name = '{table}' AND database_name = current_database()"
        create = op.get_bind().exec_driver_sql(made).scalar_one()
        op.execute(f"CREATE TABLE earlier_{table} AS FROM {table}; DROP TABLE {table}; {create}")
    for table, columns in COLUMNS.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for table in UPDATED_BY_0002:
        op.execute(f"INSERT INTO {table} BY NAME FROM earlier_{table}; DROP TABLE earlier_{table}")
    for table, definition in TABLES.items():
        op.execute(f"CREATE TABLE {table} ({definition})")
    op.execute("UPDATE truth_versions SET given_name = test_set, replaces = [], awaited = [], raters = []")
    for table in STALE:
        op.execute(f"DELETE FROM {table}")
