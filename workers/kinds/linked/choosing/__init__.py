"""Choosing the features of linked tables on a sample, before any is computed for all rows."""
