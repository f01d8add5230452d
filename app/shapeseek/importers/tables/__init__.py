"""Manifests: CSV and JSON Lines tables that describe images or documents."""
