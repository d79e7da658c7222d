"""Typed spans in a sentence."""
