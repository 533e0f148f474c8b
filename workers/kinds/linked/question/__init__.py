"""Questions: linked tables whose labels follow from what happened after each cutoff."""
