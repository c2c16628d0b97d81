"""Ways to show a result: in the terminal, as a picture, or as a page that stands alone."""
