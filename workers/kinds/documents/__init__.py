"""Documents as a graph of documents and words."""
