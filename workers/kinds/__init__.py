"""The kinds of graph. Each package has its own ingest, features, update and score."""
