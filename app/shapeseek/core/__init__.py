"""Errors, settings, limits, request types, logging and metrics, which every layer uses."""
