"""Scores and explanations, from the neighbourhood of a few nodes."""
