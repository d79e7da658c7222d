"""Wording, notes, times, label spelling, templates and output files."""
