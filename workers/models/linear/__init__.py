"""Heads on precomputed features, and how they are fitted."""
