"""Runs against each other: pairing, tests, verdicts and the examples that changed."""
