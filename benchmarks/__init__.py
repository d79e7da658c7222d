"""Simulations of the statistics, and whole commands timed beside their peers."""
