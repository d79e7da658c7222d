"""One module per file format. Each gives a `Table` of text columns."""
