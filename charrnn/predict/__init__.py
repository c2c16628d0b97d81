"""A trained network at work. The jobs that use a model are built on this."""
