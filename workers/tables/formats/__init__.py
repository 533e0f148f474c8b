"""File formats. Each turns one file into pieces that tasks can read on their own."""
