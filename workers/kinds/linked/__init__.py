"""Ingest of linked tables: every row is a node, and every foreign key a relation."""
