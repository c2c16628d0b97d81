"""`--backend jax`: the training step and validation are XLA programs, on JAX's default device.

    tracing.py    runs a cell's own forward step, and other rules, on JAX's values
    programs.py   the network, its loss and its update; JAX derives the backward pass
    voting.py     looking back, with the votes that `searching.py` finds
    feeding.py    what the processor prepares for each batch
    trainer.py    keeps a run's numbers on the device, and fetches them for a save

The loop, the batches and the checkpoint are those of any other run.
"""
