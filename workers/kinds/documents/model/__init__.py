"""Models for a graph of documents and words."""
