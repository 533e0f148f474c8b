"""Gradient-boosted trees on LightGBM: feeding it, boosting, and the stored result."""
