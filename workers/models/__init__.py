"""Fitting a model to a stored graph, and scoring every node with it."""
