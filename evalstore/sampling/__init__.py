"""Resampling: cells of equal examples, draws over them, and the spread of a metric."""
