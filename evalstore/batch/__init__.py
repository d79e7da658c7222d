"""Scheduled evaluation: find new files, ingest them, check them and rebuild a site."""
