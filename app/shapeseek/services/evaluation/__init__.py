"""Evaluating and tuning descriptors on a labeled collection."""
