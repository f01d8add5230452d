"""Metrics and drift of the frames that a process classifies."""
