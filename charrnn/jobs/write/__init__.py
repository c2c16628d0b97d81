"""`sample`, `complete` and `next`: writing with a model."""
