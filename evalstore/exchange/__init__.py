"""Runs on their way out of a store, or into another."""
