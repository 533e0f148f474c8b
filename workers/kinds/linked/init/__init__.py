"""`hopline init`: a first config for linked tables, from their names and their values."""
