"""Exporting results and labels."""
