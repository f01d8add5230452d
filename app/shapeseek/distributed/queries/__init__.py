"""Answering the catalog's and the indexes' queries from index tables."""
