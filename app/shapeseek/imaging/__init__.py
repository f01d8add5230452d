"""Decoding of files into pages, and segmentation of pages into regions."""
