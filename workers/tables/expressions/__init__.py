"""Users' SQL over one row at a time. DuckDB is loaded only once there is an expression."""
