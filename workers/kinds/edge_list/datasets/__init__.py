"""Benchmarks as their publishers lay them out. Each becomes a node table and an edge table."""
