"""Sparse matrices, and the kernels that multiply by them."""
