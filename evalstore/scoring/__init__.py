"""One run's metrics, intervals, curves and thresholds, and the cache of summaries behind them."""
