"""Queries on what inspection models are trained on and consist of."""
