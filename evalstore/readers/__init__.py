"""Files and data frames to checked columns: formats, column roles, label rules and matching with the truth."""
