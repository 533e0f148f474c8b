"""Recommendations and links: graph filters propose targets, and trees put them in order."""
