"""Items retrieved for a query."""
