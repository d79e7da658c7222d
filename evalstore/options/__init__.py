"""Every command's options, each declared once for Python, the command line and batch files."""
