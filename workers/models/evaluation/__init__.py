"""Measuring a model, and judging what the figures say."""
