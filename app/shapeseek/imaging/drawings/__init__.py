"""Binarization, cleanup and layout analysis of line drawings."""
