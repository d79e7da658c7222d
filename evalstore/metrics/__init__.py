"""Counts to numbers."""
