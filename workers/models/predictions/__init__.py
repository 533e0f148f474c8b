"""What a version stores for each node, and how that is written, served, exported and compared."""
