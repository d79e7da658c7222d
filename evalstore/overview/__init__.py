"""Gathers everything that a report shows, and words its answer."""
