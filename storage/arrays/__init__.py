"""Stored arrays and tables: chunks, panels, ids and patches."""
