"""How results are drawn as HTML. No SQL."""
