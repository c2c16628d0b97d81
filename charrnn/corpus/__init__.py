"""From text to ids: the vocabulary, the held-out part, and the batches of a run."""
