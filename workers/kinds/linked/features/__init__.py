"""The feature sets of linked tables: statistics along paths of links, as of each row's cutoff."""
