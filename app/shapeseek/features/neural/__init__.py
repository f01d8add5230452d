"""The neural descriptor: a region's input to a pretrained model, and the embedding of that."""
