"""Turning files into regions and vectors: worker processes, and the pretrained encoders."""
