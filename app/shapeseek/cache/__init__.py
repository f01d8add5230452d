"""In-process caches of each collection's indexes and model. The database is the source of truth."""
