"""Counts to numbers. These modules build queries and run none."""
