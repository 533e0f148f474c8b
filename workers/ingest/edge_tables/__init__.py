"""A table of edges with its tables of nodes, for the kinds of graph that are given so."""
