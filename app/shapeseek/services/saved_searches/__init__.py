"""Saved searches: the query, its hits, and the user's relevance judgments and notes."""
