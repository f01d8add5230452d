"""The inverted file (IVF) index, which selects the candidates of a dense vector search."""
