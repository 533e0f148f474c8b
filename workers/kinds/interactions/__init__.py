"""Edges from which to recommend: sources with their items, or the links of one graph."""
