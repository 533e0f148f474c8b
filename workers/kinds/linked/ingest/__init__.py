"""From linked tables to their stored keys, times and values."""
