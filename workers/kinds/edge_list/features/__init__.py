"""The feature sets of an edge list, and the subgraphs that training is kept to."""
