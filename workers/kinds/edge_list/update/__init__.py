"""A day's changes to an edge list, stored as a patch on the graph that they change."""
