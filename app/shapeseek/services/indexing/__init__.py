"""Keeping stored vectors, snapshots and in-process indexes up to date."""
