"""The gate, a series' history, and its status."""
