"""A network of any cell: its shape, parameters, forward and backward passes and loss."""
