"""`score`: the loss of a text, and the percentile of each line."""
