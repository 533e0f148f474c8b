"""Labels: how they are stored, merged, planned for and reported."""
