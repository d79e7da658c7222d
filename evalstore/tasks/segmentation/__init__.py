"""Words in a sentence."""
