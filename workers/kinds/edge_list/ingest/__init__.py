"""From a table of edges and tables of nodes to a stored graph."""
