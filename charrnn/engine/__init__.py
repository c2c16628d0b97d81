"""The network and its training step. It is given ids and numbers, and knows no flag or file."""
