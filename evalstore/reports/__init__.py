"""Reports, and results as HTML, Markdown, LaTeX, CSV and JUnit."""
