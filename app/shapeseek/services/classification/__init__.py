"""Classifying defects by k-nearest-neighbor vote and by comparison with reference frames."""
