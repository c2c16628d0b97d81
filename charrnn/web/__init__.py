"""Pages and scripts for a browser, from plain data."""
