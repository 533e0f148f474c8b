"""Comparing two versions of a model: their nodes, edges, columns and predictions."""
