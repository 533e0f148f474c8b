"""`compare`: several models on one graph, and whether any is worth more than SGC."""
