"""Ranking whole documents by all the views of a query."""
