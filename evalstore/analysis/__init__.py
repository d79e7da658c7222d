"""Questions put to stored runs: metrics, comparisons, thresholds, history and the gate."""
