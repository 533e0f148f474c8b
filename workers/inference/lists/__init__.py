"""Ranked lists for any kind of graph: storing a version, and answering from it."""
