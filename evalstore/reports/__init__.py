"""Results to HTML, Markdown, CSV, JUnit and terminal tables. No SQL."""
