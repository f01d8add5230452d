"""SQL queries, with one module for each table. Every function takes a connection."""
