"""Rankers, which order the rows of a collection's index. They use no SQL and no service context."""
