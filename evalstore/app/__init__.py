"""The store in a browser. Its pages call the `Store` that they are given, and hold no SQL or statistics."""
