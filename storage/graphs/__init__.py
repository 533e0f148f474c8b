"""Stored graphs, and their feature sets."""
