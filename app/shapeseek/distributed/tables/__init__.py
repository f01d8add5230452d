"""Defining, filling and dropping index tables."""
