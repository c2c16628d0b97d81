"""`restore`: putting back accents, capitals, spaces and lost characters."""
