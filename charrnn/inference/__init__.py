"""Using a model: writing text, and judging it."""
