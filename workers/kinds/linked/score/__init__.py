"""Scores and explanations of rows of linked tables."""
