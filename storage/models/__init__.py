"""Stored models, and their predictions."""
