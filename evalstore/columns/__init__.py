"""What a table's columns mean: their roles, the rules for labels, and matching with the truth."""
