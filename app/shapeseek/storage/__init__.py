"""The source of truth: the SQL database and the file store."""
