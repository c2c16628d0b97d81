"""From files to batches of symbol ids."""
