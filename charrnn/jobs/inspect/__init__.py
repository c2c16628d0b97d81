"""`inspect` and `cell`: looking inside a model."""
