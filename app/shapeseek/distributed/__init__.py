"""Indexes in PostgreSQL with pgvector, partitioned over shards by `postgres_fdw`."""
