"""A network of any cell: its shape, parameters, forward and backward passes, loss and file."""
