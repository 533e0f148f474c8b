"""Scores and explanations, computed on request. The API process uses this: no Dask, no torch."""
