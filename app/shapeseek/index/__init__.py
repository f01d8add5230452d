"""In-memory search indexes. Each is a cache of vectors that the database stores."""
