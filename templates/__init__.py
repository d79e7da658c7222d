"""Jinja templates, with the style sheet and the script that pages embed."""
