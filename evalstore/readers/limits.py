"""What ingest refuses, because past it the input is almost surely a mistake."""

LINE_BYTES = 8_000_000
JSON_DEPTH = 32
WORKBOOK_BYTES = 1_000_000_000
SHEET_CELLS = 50_000_000
CLASSES = 200_000
# The header is looked for among this many lines.
HEAD_LINES = 100
# Values of one slice column that get metrics: the largest ones.
SLICE_VALUES = 100
