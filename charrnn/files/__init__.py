"""From paths and pipes to text, rows and cells, and from rows back to text."""
