"""Using a model: sampling text, and scoring it."""
