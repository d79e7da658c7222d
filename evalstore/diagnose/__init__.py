"""Error analysis: which examples are wrong, where a run is weak, and which labels are suspect."""
