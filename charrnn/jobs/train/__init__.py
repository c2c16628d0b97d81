"""`train` and `compare`: from a text and some settings to a checkpoint."""
