"""A new version of linked tables, from the stored ones and a day's rows."""
