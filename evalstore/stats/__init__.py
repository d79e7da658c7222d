"""Tests, intervals and corrections on plain numbers and arrays. Nothing here knows of a store."""
