"""What a report says: its runs, tests, examples and answer."""
