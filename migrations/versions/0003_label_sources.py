"""What each example of a harness's log asks. `evalstore/db/tables.py` says what each table's rows mean."""

from alembic import op

revision = "0003"
down_revision = "0002"

COLUMNS = {
    "label_examples": ["content VARCHAR"],
    "item_examples": ["content VARCHAR"],
}
# Caches that were filled by rules that have since been corrected.
STALE = ["shared_values", "spreads"]


def upgrade() -> None:
    for table, columns in COLUMNS.items():
        for column in columns:
            op.execute(f"ALTER TABLE {table} ADD COLUMN {column}")
    for table in STALE:
        op.execute(f"DELETE FROM {table}")
