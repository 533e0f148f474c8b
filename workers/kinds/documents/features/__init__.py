"""Propagation over a graph of documents and words."""
