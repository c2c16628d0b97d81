"""The bag of n-grams: the linear classifier that a model with labels has beside its network."""
