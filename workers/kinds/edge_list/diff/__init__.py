"""What differs between two versions of an edge list."""
