"""Other tools' own interfaces."""
