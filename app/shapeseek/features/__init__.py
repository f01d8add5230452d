"""Descriptors of image regions: pure array code, and the registry that names it."""

from shapeseek.features.compute import compute_descriptor

__all__ = ["compute_descriptor"]
