"""File formats, column types and encoders. Nothing here knows of graphs."""
