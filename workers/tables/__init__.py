"""File formats, column types and encoders."""
