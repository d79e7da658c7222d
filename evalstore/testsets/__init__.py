"""Stored truth and its versions, and the rows that a run's stored predictions make with them."""
