"""The hardware: allocation, matrix products, the elementwise map, threads and MPI ranks."""
