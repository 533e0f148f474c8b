"""Graphs that come as a table of nodes and a table of edges."""
