"""Training and freezing the model of a collection."""
