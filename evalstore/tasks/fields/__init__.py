"""Structured output: JSON objects, scored field by field."""
