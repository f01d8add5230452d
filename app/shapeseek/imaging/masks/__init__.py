"""Conversion of mask files and annotations to runs."""
