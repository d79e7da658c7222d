"""A function for each page, and for each page's forms. `templates/app/` draws them."""
