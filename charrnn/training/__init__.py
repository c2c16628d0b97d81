"""From a corpus and some settings to a checkpoint."""
