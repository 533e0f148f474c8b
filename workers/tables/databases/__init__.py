"""Tables that live in PostgreSQL, SQLite or DuckDB."""
