"""Dask, budgets, progress and devices."""
