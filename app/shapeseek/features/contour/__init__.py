"""Descriptors of a silhouette: chain codes, co-occurrence matrices and contour matching."""
