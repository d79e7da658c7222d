"""What ingest refuses, because past it the input is almost surely a mistake."""

LINE_BYTES = 8_000_000
JSON_DEPTH = 32
# JSON that has to be parsed whole, unlike JSON Lines or an array of examples.
DOCUMENT_BYTES = 1_000_000_000
WORKBOOK_BYTES = 1_000_000_000
# Its shared strings, and those again as often as a sheet's cells use them.
WORKBOOK_TEXT_BYTES = 250_000_000
SHEET_CELLS = 50_000_000
CLASSES = 200_000
# The header is looked for among this many lines.
HEAD_LINES = 100
# Values of one slice column that get metrics: the largest ones.
SLICE_VALUES = 100
# Runs that one table is split into.
RUNS = 2_000
