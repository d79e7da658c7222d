"""All of Spark: counting Parquet on a cluster, and pairing the runs that were counted there."""
