"""Exchanging runs with MLflow."""
