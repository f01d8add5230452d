"""Descriptors of a defect and the surrounding surface."""
