"""The hardware: a few primitives, run by NumPy or compiled by Numba, on a pool of threads."""
